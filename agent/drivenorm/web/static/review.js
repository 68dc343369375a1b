// The verdict form: keeps what is typed until the store has it, and adds the queue's keys.
const form = document.getElementById("verdict");
const { verdict, note, version } = form.elements;
const status = document.getElementById("saving");
const draftKey = `draft of ${form.dataset.episode}`;
const FAILURES = {
  400: `Not saved: a note can have ${note.maxLength} characters at most.`,
  401: "Not saved: the password has changed. Reload to log in; your note is kept in this tab.",
  404: "Not saved: this event has been erased.",
};
let isSaving = false;

function say(words) {
  status.textContent = words;
  status.className = "problem";
}

function keepDraft() {
  const draft = { verdict: verdict.value, note: note.value, version: version.value };
  sessionStorage.setItem(draftKey, JSON.stringify(draft));
}

function noteChange() {
  if (verdict.value === form.dataset.verdict && note.value === note.defaultValue) {
    sessionStorage.removeItem(draftKey);
    say("");
  } else {
    keepDraft();
    say("Not saved yet.");
  }
}

function fill(draft) {
  verdict.value = draft.verdict;
  note.value = draft.note;
  version.value = draft.version;
}

// Someone else saved first. The answer shows what, and has a form that holds both notes.
function showRefusal(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const fresh = page.getElementById("verdict").elements;
  fill({ verdict: fresh.verdict.value, note: fresh.note.value, version: fresh.version.value });
  for (const id of ["refusal", "history"]) {
    document.getElementById(id).replaceWith(page.getElementById(id));
  }
  keepDraft();
  say("Not saved yet.");
  document.getElementById("refusal").scrollIntoView({ block: "nearest" });
}

async function save(event) {
  event.preventDefault();
  if (isSaving) return;
  isSaving = note.readOnly = true;
  try {
    const response = await fetch(location.origin + form.getAttribute("action"), {
      method: "POST",
      body: new URLSearchParams(new FormData(form, event.submitter)),
      signal: AbortSignal.timeout(40000),
    });
    if (response.redirected) {
      sessionStorage.removeItem(draftKey);
      location.assign(response.url);
      return;
    }
    if (response.status === 409) showRefusal(await response.text());
    else say(FAILURES[response.status] ?? "Not saved: the dashboard failed. Try again.");
  } catch {
    say("Not saved: the dashboard cannot be reached. Your note is kept in this tab, so save again when it is back.");
  }
  isSaving = note.readOnly = false;
}

function onKey(event) {
  const isChord = event.ctrlKey || event.metaKey;
  const isTyping = event.target.matches("textarea, select, input:not([type=radio])");
  if (event.repeat || event.altKey || event.isComposing) return;
  if (event.key === "Escape") note.blur();
  const takesEnter = isTyping || event.target.matches("a, button, summary");
  const isOurs = event.key === "Enter" ? isChord || !takesEnter : !isChord && !isTyping;
  const control = form.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}" i]`);
  if (!isOurs || !control) return;
  event.preventDefault();
  if (control === note) note.focus();
  else control.click();
}

form.addEventListener("input", noteChange);
form.addEventListener("submit", save);
document.addEventListener("keydown", onKey);
addEventListener("beforeunload", (event) => {
  if (sessionStorage.getItem(draftKey)) event.preventDefault();
});
// Back may bring this page as it was when it was left, in the middle of saving.
addEventListener("pageshow", (event) => {
  if (event.persisted) location.reload();
});

// "Saved." is news once: a reload or a copied address must not repeat it.
const address = new URL(location);
for (const name of ["saved", "reviewed"]) address.searchParams.delete(name);
history.replaceState(null, "", address.pathname + address.search);

if (sessionStorage.getItem(draftKey)) {
  fill(JSON.parse(sessionStorage.getItem(draftKey)));
  noteChange();
}
