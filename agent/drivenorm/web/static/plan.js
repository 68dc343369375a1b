// Follows the plan's scene. A vehicle keeps its element, so that CSS glides it to each new place.
const STEP_MS = 100;
const scene = document.getElementById("scene");

function show(fresh) {
  const marks = document.getElementById("marks");
  const drawn = new Map([...marks.children].map((mark) => [mark.dataset.key, mark]));
  for (const mark of [...fresh.getElementById("marks").children]) {
    const old = drawn.get(mark.dataset.key);
    drawn.delete(mark.dataset.key);
    if (old) {
      for (const { name, value } of mark.attributes) old.setAttribute(name, value);
      old.replaceChildren(...mark.children);
    } else marks.append(mark);
  }
  for (const gone of drawn.values()) gone.remove();
  for (const id of ["around", "warnings", "speeds"]) {
    const [part, next] = [document.getElementById(id), fresh.getElementById(id)];
    if (!part.isEqualNode(next)) part.replaceChildren(...next.childNodes);
  }
  scene.dataset.host = fresh.getElementById("scene").dataset.host;
}

async function step() {
  const address = new URL(location.pathname + location.search, location.origin);
  // Stay with the host that was chosen for us, whoever else comes and goes.
  if (scene.dataset.host && !address.searchParams.get("host")) {
    address.searchParams.set("host", scene.dataset.host);
    history.replaceState(null, "", address.search);
  }
  const response = await fetch(`/plan/scene${address.search}`, { signal: AbortSignal.timeout(3000) });
  if (response.ok) show(new DOMParser().parseFromString(await response.text(), "text/html"));
  return response.status;
}

for (let status = 200; status !== 401; ) {
  const pause = new Promise((done) => setTimeout(done, status === 200 ? STEP_MS : 1000));
  if (!document.hidden) status = await step().catch(() => 0);
  if (status !== 200) {
    document.getElementById("marks").replaceChildren();
    document.getElementById("speeds").replaceChildren();
    document.getElementById("warnings").textContent = "Nothing is known while the dashboard does not answer.";
  }
  await pause;
}
