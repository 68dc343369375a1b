// Refreshes the elements marked data-live, and shows a notice while the server is unreachable.
const pauseMs = Number(document.body.dataset.refreshMs);

async function refresh() {
  const notice = document.getElementById("unreachable");
  try {
    if (document.hidden) return;
    const response = await fetch(location.pathname + location.search, {
      signal: AbortSignal.timeout(15000),
    });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh && !fresh.isEqualNode(part)) part.replaceWith(fresh);
    }
    notice.hidden = true;
  } catch {
    notice.hidden = false;
  } finally {
    setTimeout(refresh, pauseMs);
  }
}

setTimeout(refresh, pauseMs);
