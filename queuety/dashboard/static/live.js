// Keeps the page up to date, and says so plainly when it is not.
import { applyAll, applyWithoutMoving } from "./morph.js";

const REFRESH_MS = 3000;
const SLOW_MS = 3000;
const GIVE_UP_MS = 30000;
const [main, live, notice, changes, badge] = ["main", "live", "notice", "changes", "badge"].map((id) => document.getElementById(id));

let isPaused = false;
let shownAt = new Date();
let latest;
let lastAsked = 0;
let firstWanted = 0;
let acted;

// Without a reason, the page is current.
function showStatus(label, tone, reason) {
  Object.assign(live, { textContent: label, className: `quiet ${tone}`, hidden: false });
  const text = reason ? `${reason} The figures are from ${shownAt.toLocaleTimeString()}.` : "";
  if (notice.textContent !== text) Object.assign(notice, { textContent: text, className: tone });
  document.body.classList.toggle("old", Boolean(reason));
}

const showPaused = () => showStatus("Paused", "wait", "Refreshing is paused.");
const newItems = () => [...latest.querySelectorAll("[data-item]")].filter(({ id }) => !document.getElementById(id));

function offerChanges(isBehind) {
  const count = newItems().length;
  const hasMore = count === latest.querySelectorAll("[data-item]").length && latest.querySelector("[data-oldest]");
  changes.textContent = count ? `${count}${hasMore ? "+" : ""} new` : "Show changes";
  changes.hidden = !isBehind;
}

function hasSelection() {
  return !getSelection().isCollapsed && getSelection().containsNode(main, true);
}

function show(page) {
  if (!acted && isPaused) return showPaused();
  if (!acted && hasSelection()) return showStatus("Waiting", "wait", "Refreshing waits while text is selected.");
  latest = page.getElementById("main");
  const twin = acted && page.getElementById(acted.id);
  if (twin) applyAll(acted, twin);
  acted = null;
  // Old controls keep their places so that no other takes them. Here none is to come, but a refusal must be read.
  const showsRefusal = main.querySelector(".popover[open] .problem:not(:empty)");
  if (latest.matches("[data-ended]:not(:has([data-control]))") && !showsRefusal) applyAll(main, latest);
  offerChanges(applyWithoutMoving(main, latest));
  document.title = page.title;
  badge.textContent = page.getElementById("badge").textContent;
  shownAt = new Date();
  if (isPaused) showPaused();
  else showStatus("Live", "good");
}

function showRefusal(status, page) {
  if (status === 401) return showStatus("Signed out", "bad", "You are signed out. Reload to sign in.");
  const cause = page.getElementById("problem")?.textContent.trim();
  showStatus("Not live", "bad", cause || `The dashboard answered with the status ${status}.`);
}

// `part` is the part of the page that the person has just acted on, whose controls may therefore change.
export async function refresh(part) {
  const turn = ++lastAsked;
  // An answer that is under way is from before the change, and a later one may come first.
  if (part) [acted, firstWanted] = [part, turn];
  await load(turn);
  if (acted === part) acted = null;
}

async function load(turn) {
  const warn = (reason) => turn >= firstWanted && showStatus("Not live", "bad", reason);
  const slow = setTimeout(warn, SLOW_MS, "The dashboard or its database is not answering.");
  let response, text;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_MS) });
    text = await response.text();
  } catch (error) {
    return error.name === "TimeoutError" || warn("The dashboard cannot be reached.");
  } finally {
    clearTimeout(slow);
  }
  if (turn < firstWanted) return;
  firstWanted = turn + 1;
  const page = new DOMParser().parseFromString(text, "text/html");
  // A proxy or a host app may answer with its own login page.
  if (response.ok && page.querySelector("#main[data-live]")) show(page);
  else showRefusal(response.ok ? 401 : response.status, page);
}

async function keepFresh() {
  if (!isPaused && !document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

changes.onclick = () => {
  const [first] = newItems();
  applyAll(main, latest);
  changes.hidden = true;
  if (first) document.getElementById(first.id).scrollIntoView({ block: "nearest" });
};

if (main.hasAttribute("data-live")) {
  showStatus("Live", "good");
  live.onclick = () => {
    isPaused = !isPaused;
    if (isPaused) showPaused();
    else refresh();
  };
  document.addEventListener("visibilitychange", () => document.hidden || isPaused || refresh());
  setTimeout(keepFresh, REFRESH_MS);
}
