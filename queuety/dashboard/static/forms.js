// Sends the page's forms without leaving it.
import { refresh } from "./live.js";
import { retire } from "./morph.js";

const TOAST_MS = 5000;
const toast = document.getElementById("toast");
const nameField = document.getElementById("by");
let toastTimer;

// What stands in backticks is code.
function write(element, text) {
  const code = (piece) => Object.assign(document.createElement("code"), { textContent: piece });
  element.replaceChildren(...text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? code(piece) : piece)));
}

// A refusal stays until it is clicked.
function announce(text, isRefusal = false) {
  write(toast, text);
  toast.className = isRefusal ? "bad" : "";
  clearTimeout(toastTimer);
  if (!isRefusal) toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MS);
}

async function post(form, submitter) {
  const body = new URLSearchParams(new FormData(form));
  if (nameField) body.set("by", nameField.value);
  try {
    const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
      method: "POST",
      headers: { Accept: "application/json" },
      body,
    });
    if (response.status === 401) return { message: "You are signed out. Reload to sign in." };
    return { isDone: response.ok, ...(await response.json()) };
  } catch {
    return { message: "The dashboard did not answer. Look whether the change was made before you try again." };
  }
}

async function send(form, submitter) {
  const problem = form.querySelector(".problem");
  const { isDone, message } = await post(form, submitter);
  if (!isDone) return problem ? write(problem, message) : announce(message, true);
  form.reset();
  problem?.replaceChildren();
  form.closest(".popover")?.removeAttribute("open");
  announce(message);
  if (submitter?.dataset.outcome) {
    form.querySelector(".outcome").textContent = submitter.dataset.outcome;
    retire(form.closest("[data-item]"));
  }
  await refresh(form.closest("[data-item], main"));
}

function closePopovers(except) {
  for (const open of document.querySelectorAll(".popover[open]")) if (open !== except) open.open = false;
}

function addField(button) {
  const row = button.previousElementSibling.cloneNode(true);
  for (const field of row.querySelectorAll("input, textarea")) field.value = "";
  button.before(row);
  row.querySelector("input").focus();
}

if (nameField) {
  nameField.value = localStorage.queuetyName ?? "";
  nameField.oninput = () => (localStorage.queuetyName = nameField.value);
}

toast.onclick = () => toast.replaceChildren();

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  await send(form, event.submitter).finally(() => form.removeAttribute("aria-busy"));
});

addEventListener("click", (event) => {
  // By the second half of a double click, Resume may stand where Pause stood.
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
  if (event.target.matches(".retired .answer .problem") && getSelection().isCollapsed) event.target.replaceChildren();
  if (event.target.matches(".add-field")) addField(event.target);
  closePopovers(event.target.closest(".popover"));
});

addEventListener("keydown", (event) => {
  // Enter in a field's name would press the form's first button, which may be Approve.
  if (event.key === "Enter" && event.target.matches(".answer input")) event.preventDefault();
  if (event.key !== "Escape") return;
  event.target.closest(".popover")?.querySelector("summary").focus();
  closePopovers();
});
