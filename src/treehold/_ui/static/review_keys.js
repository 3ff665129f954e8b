// Moving through a review by keyboard. The focus is the cursor.

import { keys, load } from "./page.js";
import { files, loadFile } from "./review_files.js";

const STICKY_HEIGHT = 90;
let pending = Promise.resolve();

// A move may have to wait for a diff, and the keys after it must apply to where it arrives.
export function inOrder(action) {
  return (event) => {
    pending = pending.then(() => action(event)).catch(reportError);
  };
}

function focusOn(target, block) {
  target.focus({ preventScroll: true });
  const { top } = target.getBoundingClientRect();
  if (block === "nearest" || top < STICKY_HEIGHT || top > innerHeight * 0.6) {
    (target.matches("header") ? target.parentElement : target).scrollIntoView({ block });
  }
}

export async function goToFile(file) {
  await loadFile(file);
  file.firstElementChild.focus({ preventScroll: true });
  file.scrollIntoView();
}

function currentFile() {
  return document.activeElement.closest(".file");
}

function fileBeside(file, direction) {
  const shown = files.filter((each) => !each.hidden);
  if (!file) return shown.find((each) => each.getBoundingClientRect().bottom > STICKY_HEIGHT);
  return shown[shown.indexOf(file) + direction];
}

// Returns the nearest match after or before `from` in a file, and loads the pieces that lie on the way.
async function nearest(file, from, selector, direction) {
  const side = direction > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  while (!file.classList.contains("folded")) {
    const all = [...file.querySelectorAll(`${selector}, .piece`)];
    const found = (direction > 0 ? all : all.reverse()).find(
      (each) => !from || (from.compareDocumentPosition(each) & side && !each.contains(from)),
    );
    if (!found?.matches(".piece")) return found;
    await load(found);
  }
}

async function moveToHunk(direction) {
  let file = currentFile();
  let next = file && (await nearest(file, document.activeElement, "div.hunk-bar", direction));
  if (!next) {
    file = fileBeside(file, direction);
    if (!file) return;
    await loadFile(file);
    next = (await nearest(file, null, "div.hunk-bar", direction)) ?? file.firstElementChild;
  }
  focusOn(next, "start");
}

async function moveToLine(direction) {
  if (!currentFile()) await moveToHunk(1);
  const next = currentFile() && (await nearest(currentFile(), document.activeElement, "button.n", direction));
  if (next) focusOn(next, "nearest");
}

function moveToFile(direction) {
  const file = fileBeside(currentFile(), direction);
  return file && goToFile(file);
}

for (const [forward, backward, move] of [["j", "k", moveToHunk], ["J", "K", moveToLine], ["n", "p", moveToFile]]) {
  keys[forward] = inOrder(() => move(1));
  keys[backward] = inOrder(() => move(-1));
}
