// The review page: its decisions, its comments and its file tree.

import { changeListeners, commands, keys } from "./page.js";
import { act, closeToast, request, showProblem, toast } from "./requests.js";
import { address, drawFile, files, loadFile, loadSummary, review, setStates } from "./review_files.js";
import { goToFile, inOrder } from "./review_keys.js";

let takeBackLast = null;

// Deciding

// Returns the hunk or the file that an element is in. With neither, the action is for the whole review.
function targetOf(inner) {
  const file = inner.closest(".file");
  const hunk = inner.closest(".hunk");
  return { file: file && Number(file.dataset.file), hunk: hunk && Number(hunk.dataset.hunk) };
}

async function decide(action, body) {
  const result = await act(`${address}/${action}`, body, (changed) => decide(action, changed));
  if (!result?.states) return;
  setStates(result);
  if (action !== "keep") document.getElementById("badges")?.remove();
  if (result.steps?.length) {
    takeBackLast = () => {
      takeBackLast = null;
      return decide("take-back", { file: body.file, steps: result.steps });
    };
    toast(result, [["Take back", takeBackLast]]);
  } else if (result.message) {
    toast(result);
  }
}

for (const action of ["keep", "reject", "take-back", "finish", "restore", "commit"]) {
  commands[action] = async (button) => {
    if (button.ariaBusy) return;
    const body = { ...targetOf(button), clear: button.ariaPressed === "true" };
    if (body.file === null && files.some((file) => file.hidden)) {
      return showProblem({
        message: "This would also apply to the files that the filter hides.",
        hint: "Nothing was changed. Clear the filter, or decide file by file.",
      });
    }
    if (button.dataset.flag) body[button.dataset.flag] = true;
    button.ariaBusy = "true";
    await decide(action, body);
    button.ariaBusy = null;
  };
}

// Presses a button of the hunk that has the focus, or of its file.
function press(action, isWholeFile) {
  const file = document.activeElement.closest(".file");
  const hunk = isWholeFile ? null : document.activeElement.closest(".hunk");
  const bar = hunk ? file.querySelector(`[data-hunk="${hunk.dataset.hunk}"] > .hunk-bar`) : file?.firstElementChild;
  if (!file) return toast({ message: "Choose a hunk first, with j or k." });
  if (!isWholeFile && !hunk && document.activeElement.closest(".body")) return;
  const button = bar?.querySelector(`[data-do=${action}]:not([hidden])`);
  return button && commands[action](button);
}

keys.a = inOrder(() => press("keep", false));
keys.A = inOrder(() => press("keep", true));
keys.r = inOrder(() => press("reject", false));
keys.R = inOrder(() => press("reject", true));
keys.u = inOrder(() => {
  closeToast();
  return takeBackLast ? takeBackLast() : press("take-back", false);
});

// Commenting

commands.comment = (button) => {
  const form = document.getElementById("comment-form").content.firstElementChild.cloneNode(true);
  const close = (...replacement) => {
    form.replaceWith(...replacement);
    button.focus({ preventScroll: true });
  };
  form.addEventListener("reset", () => close());
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    const { side, line } = button.dataset;
    const body = { file: targetOf(button).file, side, line: Number(line), text: form.elements.text.value };
    const comment = await act(`${address}/comment`, body);
    form.ariaBusy = null;
    if (comment) close(comment);
  });
  (button.closest(".pair") ?? button.closest(".row")).after(form);
  form.elements.text.focus();
};

addEventListener("beforeunload", (event) => {
  if ([...document.querySelectorAll(".comment-form textarea")].some((box) => box.value.trim())) event.preventDefault();
});

keys.c = inOrder(() => {
  const focus = document.activeElement;
  const part = focus.closest(".hunk, .file");
  const firstChanged = part?.querySelector(".add button.n") ?? part?.querySelector("button.n");
  (focus.matches("button.n") ? focus : firstChanged)?.click();
});

// Looking

commands.expand = async (button) => {
  const gap = button.closest(".gap");
  const hadFocus = document.activeElement === button;
  const fragment = await request(button.dataset.address).catch(showProblem);
  if (!fragment) return;
  const next = fragment.querySelector(`[aria-label="${button.ariaLabel}"]`) ?? fragment.querySelector("button");
  gap.replaceWith(fragment);
  if (hadFocus) next?.focus({ preventScroll: true });
};

keys.e = inOrder(() => {
  const hunk = document.activeElement.closest(".hunk");
  const button = hunk?.parentElement.querySelector(`[data-gap="${hunk.dataset.hunk}"] button:last-of-type`);
  return button && commands.expand(button);
});

commands.reload = async (button) => {
  const file = button.closest(".file");
  await drawFile(file, button.dataset.address);
  file.querySelector("[data-do=reload]")?.focus({ preventScroll: true });
};

commands.fold = (button) => {
  const file = button.closest(".file");
  button.ariaExpanded = String(!file.classList.toggle("folded"));
  file.scrollIntoView({ block: "nearest" });
};

document.getElementById("switch-layout")?.addEventListener("click", async () => {
  const layout = review.dataset.layout === "split" ? "unified" : "split";
  const target = new URL(location);
  target.searchParams.set("layout", layout);
  target.hash = scrollY > 0 ? (currentLink?.hash ?? "") : "";
  if (await act("layout", { layout })) location.replace(target);
});

// The tree

const tree = document.getElementById("tree");
let currentLink = null;

const reading = new IntersectionObserver(
  (entries) => {
    const entry = entries.findLast((each) => each.isIntersecting);
    if (!entry) return;
    currentLink?.removeAttribute("aria-current");
    currentLink = document.getElementById(`t${entry.target.dataset.file}`);
    currentLink.setAttribute("aria-current", "true");
    const offset = currentLink.getBoundingClientRect().top - tree.getBoundingClientRect().top;
    if (offset < 0 || offset > tree.clientHeight - 30) tree.scrollTop += offset - tree.clientHeight / 2;
  },
  { rootMargin: "-12% 0px -87% 0px" },
);
files.forEach((file) => reading.observe(file));

function goToHash() {
  const file = files.find((each) => `#${each.id}` === location.hash);
  if (file) goToFile(file);
}
addEventListener("hashchange", goToHash);
goToHash();

document.getElementById("find-file").addEventListener("input", (event) => {
  const wanted = event.target.value.toLowerCase();
  for (const file of files) {
    file.hidden = !file.ariaLabel.toLowerCase().includes(wanted);
    document.getElementById(`t${file.dataset.file}`).hidden = file.hidden;
  }
  for (const directory of tree.querySelectorAll("details")) directory.hidden = !directory.querySelector("a:not([hidden])");
});

// The diff that is being read is never replaced. The page only offers to reload.
changeListeners.push(async () => {
  const isOutdated = await request(`${address}/outdated`).catch(() => true);
  document.getElementById("outdated").hidden = !isOutdated;
  if (!isOutdated) await loadSummary();
});

// The summary computes every diff, so it must not hold up the first.
if (files.length) loadFile(files[0]).then(loadSummary).catch(showProblem);
