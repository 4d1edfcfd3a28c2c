// Conveniences only: every page and action works without this file.
"use strict";

const USUAL_MILLISECONDS = 5000;
const QUICKEST_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 20000;
// A page that is slow to draw is asked for less often, so that open tabs cost the service little.
const REST_FACTOR = 20;
const SLOWEST_MILLISECONDS = 60000;

class Stopped extends Error {}

async function fetchPage(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) });
  if (response.redirected && new URL(response.url).pathname.endsWith("/sign-in")) throw new Stopped("Your session has ended.");
  if (!response.ok) throw new Stopped("The service could not draw it.");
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

function isInUse(form) {
  const isChanged = (field) =>
    field.options
      ? field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0)
      : field.value !== field.defaultValue || field.checked !== field.defaultChecked;
  const fields = [...form.querySelectorAll("input:not([type=hidden]), select, textarea")];
  return fields.some((field) => field === document.activeElement || isChanged(field));
}

// Replaces all that lies around `kept`, which never leaves the page, so that it keeps its focus and its caret.
function replaceAround(kept, twin, root) {
  for (; kept !== root; kept = kept.parentNode, twin = twin.parentNode) {
    for (const node of [...kept.parentNode.childNodes]) if (node !== kept) node.remove();
    const siblings = [...twin.parentNode.childNodes];
    kept.before(...siblings.slice(0, siblings.indexOf(twin)));
    kept.after(...siblings.slice(siblings.indexOf(twin) + 1));
  }
}

// Draws `fresh` in place of `old`, and keeps what the person has typed, opened, scrolled to or focused.
function redraw(old, fresh) {
  const all = (root, selector) => [...root.querySelectorAll(selector)];
  const depth = (node) => (node === old || node === fresh ? 0 : 1 + depth(node.parentNode));
  const selection = getSelection();
  if (!selection.isCollapsed && selection.containsNode(old, true) && !document.activeElement.matches("input, textarea")) {
    throw new Stopped("It has changed, and waits while text is selected.");
  }
  const forms = all(old, "form").filter(isInUse).map((form) => {
    const place = (root) => all(root, "form").filter((other) => other.getAttribute("action") === form.getAttribute("action"));
    const twin = place(fresh)[place(old).indexOf(form)];
    if (!twin || depth(twin) !== depth(form)) throw new Stopped("It has changed, and would lose what you typed.");
    return [form, twin];
  });
  const nameOf = (details) => details.id || details.textContent;
  const opened = new Set(all(old, "details[open]").map(nameOf));
  for (const details of all(fresh, "details")) details.open ||= opened.has(nameOf(details));
  const scrolled = all(old, ".scroll, .tabs").map((part) => part.scrollLeft);
  const focused = all(old, "a, button, summary").find((control) => control === document.activeElement);

  const active = forms.find(([form]) => form.contains(document.activeElement));
  for (const pair of forms) if (pair !== active) pair[1].replaceWith(pair[0]);
  if (active) replaceAround(...active, old);
  else old.replaceChildren(...fresh.childNodes);

  all(old, ".scroll, .tabs").forEach((part, number) => (part.scrollLeft = scrolled[number] ?? 0));
  all(old, "a, button, summary").find((control) => control.isEqualNode(focused))?.focus({ preventScroll: true });
}

// By part of the page, why it is not current.
const troubles = new Map();

function sayIfStopped() {
  const banner = document.getElementById("stopped");
  const trouble = troubles.get("main") ?? troubles.get("banners");
  if (banner.hidden === !trouble && banner.querySelector("p").textContent === (trouble ?? "")) return;
  banner.querySelector("p").textContent = trouble ?? "";
  banner.hidden = !trouble;
}

// A page that is looked at again is asked for at once. One that is hidden asks for nothing.
function rest(milliseconds) {
  return new Promise((resolve) => {
    const wake = () => {
      if (document.hidden) return;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", wake);
      resolve();
    };
    const timer = setTimeout(wake, milliseconds);
    document.addEventListener("visibilitychange", wake);
  });
}

// Keeps one part of the page current. `data-live` marks something under way, which is watched more closely at first.
async function follow(id, url) {
  const part = document.getElementById(id);
  const drawnAt = (page) => page.getElementById("banners").dataset.drawn;
  const contentOf = (root) => {
    const copy = root.cloneNode(true);
    for (const passing of copy.querySelectorAll("#done, input[type=hidden]")) passing.remove();
    return copy.innerHTML.replace(/\s+/g, "");
  };
  let [shown, currentAt, pause, cost] = [contentOf(part), drawnAt(document), QUICKEST_MILLISECONDS / 2, 0];
  for (;;) {
    const usual = Math.min(Math.max(USUAL_MILLISECONDS, REST_FACTOR * cost), SLOWEST_MILLISECONDS);
    await rest(part.querySelector("[data-live]") ? Math.min(pause, usual) : usual);
    pause *= 1.2;
    try {
      const began = performance.now();
      const page = await fetchPage(url);
      cost = performance.now() - began;
      const content = contentOf(page.getElementById(id));
      if (content !== shown) {
        redraw(part, page.getElementById(id));
        [shown, pause] = [content, QUICKEST_MILLISECONDS];
      }
      currentAt = drawnAt(page);
      troubles.delete(id);
    } catch (error) {
      const why = error instanceof Stopped ? error.message : "The service does not answer.";
      troubles.set(id, `This page stopped updating at ${currentAt}. ${why}`);
    }
    sayIfStopped();
  }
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
  } else if (control.matches("[data-reload]")) {
    location.reload();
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

if (document.getElementById("banners")) {
  follow("banners", "/console/banners");
  // A form or a refusal stays as it was drawn: an action applies to what the person saw.
  if (!document.querySelector("main .sheet")) follow("main", here);
}
