// Refreshes the page in place, and sends its forms without leaving it. Every page also works without this.
"use strict";

const REFRESH_MS = 3000;
const TOAST_MS = 5000;
const root = document.documentElement;
const byId = (id) => document.getElementById(id);

let isPaused = false;
let latestRefresh = 0;
let pointerMovedAt = 0;
let toastTimer;

if (localStorage.queuetyTheme) root.dataset.theme = localStorage.queuetyTheme;

function hasTypedText(node) {
  return [...(node.querySelectorAll?.("textarea, input") ?? [])].some((field) => field.value !== field.defaultValue);
}

// A form that no longer applies stays for as long as it has text, so that the text can be copied.
function retire(node) {
  for (const button of node.querySelectorAll("button")) button.disabled = true;
  for (const note of node.querySelectorAll(".problem:not(.outdated)")) {
    note.classList.add("outdated");
    note.textContent = "This has been dealt with meanwhile. Clear your text to dismiss it.";
  }
}

// Makes `old` read like `fresh`, and leaves in place every node that can stay. That keeps focus, scroll and typing.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.classList.contains("outdated")) return old.replaceWith(fresh.cloneNode());
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

// A node with an id only ever becomes the node with that id, so what was typed for one run never lands on another.
function morphChildren(old, fresh) {
  const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? ""}`;
  const spare = Map.groupBy([...old.childNodes], keyOf);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
  const leftOver = new Set([...spare.values()].flat());
  for (const node of leftOver) hasTypedText(node) ? retire(node) : node.remove();
  // Moving a node takes the focus out of it, so the others move around the one that has it.
  let cursor = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) morph(kept, node);
    while (leftOver.has(cursor)) cursor = cursor.nextSibling;
    if (kept && (kept === cursor || kept.contains(document.activeElement))) cursor = kept.nextSibling;
    else old.insertBefore(kept ?? node, cursor);
  }
}

function showStatus(text, tone) {
  Object.assign(byId("live"), { textContent: text, className: `quiet ${tone}`, hidden: false });
}

async function refresh() {
  const turn = ++latestRefresh;
  try {
    const response = await fetch(location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (turn !== latestRefresh) return;
    if (!response.ok) return showStatus(response.status === 401 ? "Signed out" : "Not refreshing", "bad");
    morph(byId("main"), page.getElementById("main"));
    document.title = page.title;
    if (!isPaused) showStatus("Live", "good");
  } catch {
    showStatus("Offline", "bad");
  }
}

// Nothing may move under a pointer that is about to press a button, or under text that is being selected.
function isInUse() {
  const isAiming = Date.now() - pointerMovedAt < REFRESH_MS && document.querySelector("main form button:hover");
  return isAiming || !getSelection().isCollapsed;
}

async function keepFresh() {
  if (byId("main").hasAttribute("data-live") && !isPaused && !document.hidden && !isInUse()) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

function toast(text, tone = "") {
  Object.assign(byId("toast"), { textContent: text, className: tone });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), tone ? 3 * TOAST_MS : TOAST_MS);
}

async function send(form, submitter) {
  const problem = form.querySelector(".problem");
  const complain = (text) => (problem ? (problem.textContent = text) : toast(text, "bad"));
  form.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form)),
    });
    if (response.status === 401) return complain("You are signed out. Open the dashboard's link again.");
    const { message } = await response.json();
    if (!response.ok) return complain(message);
    form.reset();
    problem?.replaceChildren();
    form.closest(".popover")?.removeAttribute("open");
    toast(message);
    await refresh();
  } catch {
    complain("The dashboard did not answer. Look whether the change was made before you try again.");
  } finally {
    form.removeAttribute("aria-busy");
  }
}

addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  event.preventDefault();
  if (!event.target.hasAttribute("aria-busy")) send(event.target, event.submitter);
});

function closePopovers(except) {
  for (const open of document.querySelectorAll(".popover[open]")) if (open !== except) open.open = false;
}

addEventListener("click", (event) => {
  // By the second half of a double click, another run's button may stand where the first one stood.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  closePopovers(event.target.closest(".popover"));
});

addEventListener("pointermove", () => (pointerMovedAt = Date.now()));

addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  event.target.closest(".popover")?.querySelector("summary").focus();
  closePopovers();
});

addEventListener("DOMContentLoaded", () => {
  // A search that has found nothing yet goes on by itself.
  const further = document.querySelector("[data-follow]");
  if (further) return location.replace(further.href);

  byId("theme").hidden = false;
  byId("theme").onclick = () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.queuetyTheme = root.dataset.theme = isDark ? "light" : "dark";
  };
  for (const chosen of document.querySelectorAll(".tabs [aria-current]")) {
    chosen.parentNode.scrollLeft = chosen.offsetLeft - chosen.parentNode.clientWidth / 2;
  }
  for (const canvas of document.querySelectorAll(".canvas")) {
    const node = (canvas.querySelector(".current") ?? canvas.querySelector(".node"))?.getBoundingClientRect();
    const frame = canvas.getBoundingClientRect();
    if (node) canvas.scrollBy(node.x - frame.x - (frame.width - node.width) / 2, node.y - frame.y - frame.height / 2);
  }
  if (!byId("main").hasAttribute("data-live")) return;
  showStatus("Live", "good");
  byId("live").onclick = () => {
    isPaused = !isPaused;
    if (isPaused) showStatus("Paused", "");
    else refresh();
  };
  setTimeout(keepFresh, REFRESH_MS);
});
