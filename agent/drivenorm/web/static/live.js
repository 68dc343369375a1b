// Refreshes the elements marked data-live, and says why when it cannot.
(() => {
  const PAUSE_MS = Number(document.body.dataset.refreshMs);
  const PASSWORD = "The dashboard's password has changed. Reload the page to enter the new one.";
  const edited = new WeakSet();
  document.addEventListener("input", ({ target }) => target.form && edited.add(target.form));

  // The element of `fresh` that stands for `held`, though its row may have moved.
  function twinOf(held, part, fresh) {
    const key = (each) => ["id", "href", "name", "action"].map((name) => each.getAttribute(name)).join();
    const alike = (root) => [...root.querySelectorAll(held.localName)].filter((each) => key(each) === key(held));
    return alike(fresh)[alike(part).indexOf(held)] ?? alike(fresh)[0];
  }

  function copyAttributes(from, to) {
    for (const name of to.getAttributeNames()) if (!from.hasAttribute(name)) to.removeAttribute(name);
    for (const { name, value } of from.attributes) to.setAttribute(name, value);
  }

  // Replaces everything around `held`, which never leaves the page and so keeps its focus and text.
  function replaceAround(held, twin, part, fresh) {
    for (; held !== part && twin !== fresh; held = held.parentNode, twin = twin.parentNode) {
      const siblings = [...twin.parentNode.childNodes];
      for (const old of [...held.parentNode.childNodes]) if (old !== held) old.remove();
      held.before(...siblings.slice(0, siblings.indexOf(twin)));
      held.after(...siblings.slice(siblings.indexOf(twin) + 1));
      copyAttributes(twin.parentNode, held.parentNode);
    }
  }

  function update(part, fresh) {
    const focused = document.activeElement;
    const isInUse = (form) => edited.has(form) || form.contains(focused);
    if (part.closest("form") && isInUse(part.closest("form"))) return;
    const details = fresh.querySelectorAll("details");
    part.querySelectorAll("details").forEach((old, place) => details[place]?.toggleAttribute("open", old.open));
    if (fresh.isEqualNode(part)) return;
    const forms = [...part.querySelectorAll("form")].filter(isInUse);
    const held = forms[0] ?? (part.contains(focused) ? focused : null);
    if (!held) return part.replaceWith(fresh);
    const twin = twinOf(held, part, fresh);
    if (forms.length) {
      const isAlone = forms.length === 1 && (held.contains(focused) || !part.contains(focused));
      if (twin && isAlone) replaceAround(held, twin, part, fresh);
    } else if (twin) {
      copyAttributes(twin, held);
      held.replaceChildren(...twin.childNodes);
      replaceAround(held, twin, part, fresh);
    } else {
      // What had the focus is gone, so the keyboard carries on from the same part of the page.
      part.replaceChildren(...fresh.childNodes);
      part.tabIndex = -1;
      part.focus({ preventScroll: true });
    }
  }

  // A request that the browser holds up to ask for a password fails as if the server were dead.
  // One without credentials is never held up.
  async function whyUnanswered(error) {
    const options = { credentials: "omit", signal: AbortSignal.timeout(3000) };
    const probe = error.name === "TimeoutError" && (await fetch("/live.js", options).catch(() => null));
    if (probe?.status === 401) return "The dashboard runs, but is slow or wants a new password. Reload the page.";
    return "The dashboard cannot be reached. Check the network, and that drivenorm dashboard runs.";
  }

  // Returns what went wrong, if anything.
  async function refresh() {
    const address = location.origin + location.pathname + location.search;
    const response = await fetch(address, { signal: AbortSignal.timeout(15000) });
    if (response.status === 401) return PASSWORD;
    const text = await response.text();
    if (response.headers.get("content-type")?.startsWith("text/plain")) return text;
    if (!response.ok) return `The dashboard, or a proxy before it, answers with error ${response.status}.`;
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh) update(part, fresh);
    }
  }

  async function keepFresh() {
    if (!document.hidden) {
      const trouble = await refresh().catch(whyUnanswered);
      const notice = document.getElementById("unreachable");
      const words = trouble ? `This page is stale. ${trouble}` : "";
      if (notice.textContent !== words) notice.textContent = words;
      notice.hidden = !trouble;
      if (trouble === PASSWORD) return; // asking again would only bring up the browser's prompt again
    }
    setTimeout(keepFresh, PAUSE_MS);
  }

  setTimeout(keepFresh, PAUSE_MS);
})();
