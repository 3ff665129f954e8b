// The timeline: adding newer rows above and older ones below, while the rows in view stay where they are.

import { changeListeners, keys, loadListeners, watchPlaceholders } from "./page.js";
import { request } from "./requests.js";

const list = document.getElementById("rows");
const pill = document.getElementById("newer");
const TOP_BAR_HEIGHT = 44;
// Each row as the server sent it, to tell whether it has changed.
const sources = new WeakMap([...list.children].map((row) => [row, row.outerHTML]));
let unseenCount = 0;

function rowsByKey() {
  return new Map([...list.querySelectorAll("[data-row]")].map((row) => [row.dataset.row, row]));
}

// Returns the row that the person is probably reading, or null if they are just watching the top.
function rowBeingRead() {
  const chosen = list.querySelector(".entry:hover") ?? list.querySelector(".entry:focus-within");
  if (chosen || scrollY === 0) return chosen;
  return [...list.querySelectorAll(".entry")].find((row) => row.getBoundingClientRect().top > TOP_BAR_HEIGHT);
}

function update(row, newer) {
  const hadFocus = row.contains(document.activeElement);
  const box = newer.querySelector("input");
  if (box) box.checked = row.querySelector("input").checked;
  row.className = newer.className;
  row.replaceChildren(...newer.childNodes);
  if (hadFocus) row.querySelector("[data-item]").focus({ preventScroll: true });
}

function merge(fragment) {
  const known = rowsByKey();
  const arrived = [...fragment.children];
  const arrivedKeys = new Set(arrived.map((row) => row.dataset.row));
  let previous = null;
  let added = 0;
  let hasMetKnown = false;
  for (const newer of arrived) {
    const source = newer.outerHTML;
    let row = known.get(newer.dataset.row);
    // The placeholder for older rows is needed only if so much has happened that there is a gap.
    if (!newer.dataset.row && hasMetKnown) continue;
    if (row) {
      hasMetKnown ||= row.matches(".entry");
      if (sources.get(row) !== source) update(row, newer);
    } else {
      row = newer;
      if (previous) previous.after(row);
      else list.prepend(row);
      added += row.matches(".entry");
    }
    sources.set(row, source);
    previous = row;
  }
  // A turn that has ended without changing anything is no longer listed.
  for (const row of list.querySelectorAll(".entry:has(.busy)")) {
    if (hasMetKnown && !arrivedKeys.has(row.dataset.row)) row.remove();
  }
  return added;
}

changeListeners.push(async () => {
  const fragment = await request(list.dataset.newest);
  const anchor = rowBeingRead();
  const top = anchor?.getBoundingClientRect().top;
  const added = merge(fragment);
  watchPlaceholders(list);
  const shift = anchor?.isConnected ? anchor.getBoundingClientRect().top - top : 0;
  if (!shift) return;
  // A short page must grow, or it could not scroll that far.
  document.body.style.minHeight = `${scrollY + shift + innerHeight}px`;
  scrollBy(0, shift);
  unseenCount += added;
  pill.textContent = `↑ ${unseenCount} new`;
  pill.hidden = !unseenCount;
});

changeListeners.push(async () => {
  const conversations = document.getElementById("conversations");
  const fragment = await request("timeline/conversations");
  if (!conversations.matches(":hover, :focus-within")) conversations.replaceChildren(fragment);
});

loadListeners.push((fragment) => {
  const known = rowsByKey();
  for (const row of [...fragment.querySelectorAll("[data-row]")]) {
    sources.set(row, row.outerHTML);
    if (!known.has(row.dataset.row)) continue;
    if (row.matches(".entry")) fragment.querySelector(".more")?.remove();
    row.remove();
  }
});

pill.addEventListener("click", () => scrollTo(0, 0));
addEventListener("scroll", () => {
  if (scrollY > 0) return;
  unseenCount = 0;
  pill.hidden = true;
});

keys.x = () => document.activeElement.closest(".entry")?.querySelector("input")?.click();
