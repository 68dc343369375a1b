// Fills the lists of names to pick from. A large fleet's would slow every refresh of the page.
for (const list of document.querySelectorAll("datalist[data-names]")) {
  const response = await fetch(`${location.origin}/names/${list.dataset.names}`);
  if (response.ok) for (const name of await response.json()) list.append(new Option("", name));
}
