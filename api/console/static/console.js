// Conveniences only: every page and action works without this file.
"use strict";

const POLL_MILLISECONDS = 1000;
const SLOWEST_POLL_MILLISECONDS = 10000;

async function fetchPage(url) {
  const response = await fetch(url);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// A confirmation is a page of its own. Here its form is shown over the page that linked to it.
async function openInDialog(url) {
  const form = (await fetchPage(url).catch(() => null))?.querySelector("form.sheet");
  if (!form) return location.assign(url);
  const dialog = document.querySelector("dialog");
  dialog.replaceChildren(form);
  dialog.showModal();
}

async function copy(button) {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  // Browsers offer the clipboard only over HTTPS or on localhost. Elsewhere the text is left selected.
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(text.textContent.trim());
  getSelection().removeAllRanges();
  const label = button.querySelector("span");
  label.dataset.usual ??= label.textContent;
  label.textContent = "Copied";
  setTimeout(() => (label.textContent = label.dataset.usual), 1500);
}

// While something on the page is under way, the page is drawn again in place. `data-live` may ask for a slower pace.
async function follow(pause) {
  const live = document.querySelector("main [data-live]");
  if (!live) return;
  await new Promise((resolve) => setTimeout(resolve, Math.max(pause, Number(live.dataset.live))));
  const fresh = document.hidden ? null : (await fetchPage(location.href).catch(() => null))?.querySelector("main");
  const main = document.querySelector("main");
  const isBusy = document.querySelector("dialog[open]") || !getSelection().isCollapsed;
  if (!fresh || isBusy || (fresh.querySelector("[data-live]") && fresh.textContent === main.textContent)) {
    return follow(Math.min(pause * 1.2, SLOWEST_POLL_MILLISECONDS));
  }
  const controls = (root) => [...root.querySelectorAll("a, button, summary")];
  const focused = controls(main).find((control) => control === document.activeElement);
  for (const open of main.querySelectorAll("details[open][id]")) fresh.querySelector(`#${open.id}`)?.setAttribute("open", "");
  main.replaceWith(fresh);
  controls(fresh).find((control) => control.isEqualNode(focused))?.focus({ preventScroll: true });
  follow(POLL_MILLISECONDS);
}

document.addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (control.matches("[data-dialog]")) {
    event.preventDefault();
    if (event.detail < 2) openInDialog(control.href);
  } else if (control.matches("dialog [data-back]")) {
    event.preventDefault();
    control.closest("dialog").close();
  } else if (control.dataset.copy) {
    copy(control);
  }
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("q");
  if (search && event.key === "/" && !event.target.closest("input, select, dialog")) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

// The note of what was just done should not come back with a reload or a bookmark.
const here = new URL(location.href);
if (here.searchParams.has("done")) {
  here.searchParams.delete("done");
  history.replaceState(null, "", here);
}

follow(POLL_MILLISECONDS / 2);
