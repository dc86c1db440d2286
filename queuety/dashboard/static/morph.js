// Makes the page read like a fresh copy of it, and leaves in place every node that can stay. That keeps focus, scroll
// and typing.
//
// A control (`data-control`) is a form that changes something, or the button that opens one. Unless the person asks,
// none is moved, replaced or changed: one that no longer applies is disabled where it stands, and a change that would
// move one is undone before the browser paints it. An item (`data-item`) is a row or card of a list, by its id.

const CONTROL = "[data-control]";
const PRESSABLE = `${CONTROL} :is(button, summary, textarea, select)`;

const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;
const hasControl = (node) => isElement(node) && (node.matches(CONTROL) || node.querySelector(CONTROL));
const hiddenValues = (control) => [...control.querySelectorAll("[type=hidden]")].map((field) => field.value).join("\n");

// Applies all that moves no control. Tells whether anything was held back.
export function applyWithoutMoving(old, fresh) {
  const morph = new Morph(false);
  const targets = [...old.querySelectorAll(PRESSABLE)].filter((each) => each.checkVisibility());
  const before = targets.map(placeOf);
  // A page that got shorter would scroll.
  document.body.style.minHeight = targets.length ? `${document.body.offsetHeight}px` : "";

  function tryOut(change) {
    morph.undo = [];
    change();
    if (targets.every((each, index) => placeOf(each) === before[index])) return true;
    for (const step of morph.undo.reverse()) step();
    morph.isBehind = true;
    return false;
  }

  function descend(kept, node) {
    if (kept.isEqualNode(node) || tryOut(() => morph.node(kept, node))) return;
    if (isElement(kept)) morph.children(kept, node, descend, tryOut, true);
  }

  descend(old, fresh);
  return morph.isBehind;
}

export function applyAll(old, fresh) {
  document.body.style.minHeight = "";
  new Morph(true).node(old, fresh);
}

export function retire(node, isRetired = true) {
  node.classList.toggle("retired", isRetired);
  for (const button of node.querySelectorAll("form button")) button.disabled = isRetired;
}

class Morph {
  undo = [];
  isBehind = false;

  constructor(isAsked) {
    this.isAsked = isAsked;
  }

  node(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (!isElement(old)) return this.#setText(old, fresh.nodeValue);
    if (old.matches(CONTROL)) return this.#control(old, fresh);
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name !== "open") this.#setAttribute(old, name, fresh.getAttribute(name));
    }
    this.children(old, fresh, (kept, node) => this.node(kept, node), (change) => change(), false);
  }

  // `descend` updates a child that stays, and `apply` is given each change to the list of children.
  children(old, fresh, descend, apply, isPartial) {
    const spare = Map.groupBy([...old.childNodes], keyOf);
    const pairs = [...fresh.childNodes].map((node) => [spare.get(keyOf(node))?.shift(), node]);
    for (const node of [...spare.values()].flat()) {
      // An item that new ones have pushed onto the next page may well still apply.
      const isPushedOff = Number(node.dataset?.item) < Number(fresh.dataset.oldest);
      if (isPushedOff && (isKept(node) || (!this.isAsked && (isPartial || hasControl(node))))) continue;
      if (hasControl(node) && isKept(node)) retire(node);
      else if (hasControl(node) && !this.isAsked) this.#holdRetired(node);
      else apply(() => this.#place(node, null));
    }
    let previous = null;
    for (const [kept, node] of pairs) {
      const child = kept ?? node.cloneNode(true);
      if (kept) descend(kept, node);
      const isOutOfOrder = kept && previous && kept.compareDocumentPosition(previous) & Node.DOCUMENT_POSITION_FOLLOWING;
      if (!kept || isOutOfOrder) apply(() => this.#place(child, old, previous ? previous.nextSibling : old.firstChild));
      if (child.parentNode === old) previous = child;
    }
  }

  #control(old, fresh) {
    retire(old, false);
    if (hiddenValues(old) === hiddenValues(fresh)) return;
    if (this.isAsked) old.replaceChildren(...fresh.cloneNode(true).childNodes);
    else this.isBehind = true;
  }

  #holdRetired(node) {
    retire(node);
    this.isBehind = true;
  }

  #setText(node, text) {
    const was = node.nodeValue;
    node.nodeValue = text;
    this.undo.push(() => (node.nodeValue = was));
  }

  #setAttribute(node, name, value) {
    const set = (to) => (to === null ? node.removeAttribute(name) : node.setAttribute(name, to));
    const was = node.getAttribute(name);
    if (was === value) return;
    set(value);
    this.undo.push(() => set(was));
  }

  #place(node, parent, next) {
    const put = (into, before) => (into ? into.insertBefore(node, before) : node.remove());
    const was = [node.parentNode, node.nextSibling];
    put(parent, next);
    this.undo.push(() => put(...was));
  }
}

// A node with an id only ever becomes the node with that id, so what was typed for one run never lands on another.
function keyOf(node) {
  if (isElement(node)) return `${node.nodeName} ${node.getAttribute("id") ?? ""}`;
  return `text after ${node.previousElementSibling ? keyOf(node.previousElementSibling) : ""}`;
}

function placeOf(element) {
  const { x, y } = element.getBoundingClientRect();
  return `${(x + scrollX).toFixed(1)} ${(y + scrollY).toFixed(1)}`;
}

// What a person has typed stays until it is cleared, and so does the refusal of an answer until it is dismissed.
function isKept(node) {
  const hasTypedText = [...node.querySelectorAll("textarea, input")].some((field) => field.value !== field.defaultValue);
  return hasTypedText || node.querySelector(".answer .problem:not(:empty)");
}
