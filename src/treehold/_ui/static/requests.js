// Talking to the server, and showing what it answers.

const base = document.documentElement.dataset.base;
const toasts = document.getElementById("toasts");
const TOAST_MILLISECONDS = 10000;

export const UNREACHABLE = {
  message: "The server does not answer.",
  hint: "Run `treehold ui` again, and open the address that it prints.",
};

// A failure that has been put into words: `message`, and perhaps `hint`, `details` and `offers`.
class Problem extends Error {
  constructor(fields) {
    super();
    Object.assign(this, fields);
  }
}

// Returns JSON as a value, and HTML as a fragment. With a body, the request is a POST.
export async function request(address, body, signal) {
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  let response, text;
  try {
    response = await fetch(address.startsWith("/") ? address : base + address, { ...options, signal });
    text = await response.text();
  } catch {
    throw new Problem(UNREACHABLE);
  }
  const isJson = response.headers.get("content-type")?.includes("json");
  if (!response.ok) throw new Problem(isJson ? JSON.parse(text) : { message: text });
  if (isJson) return JSON.parse(text);
  const template = document.createElement("template");
  template.innerHTML = text;
  return template.content;
}

// Posts an action. Returns its result, or null once its failure has been shown.
// If the person takes an offer to try again with a flag, `again` gets the new body.
export async function act(address, body, again) {
  try {
    const result = await request(address, body);
    if (result.go) {
      if (result.message) sessionStorage.setItem("toast", JSON.stringify(result));
      location.assign(result.go);
    }
    return result;
  } catch (problem) {
    showProblem(problem, (flag) => again({ ...body, [flag]: true }));
    return null;
  }
}

export function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className, textContent: text ?? "" });
}

export function showProblem(problem, retryWith) {
  const buttons = (problem.offers ?? []).map(({ label, href, flag }) => {
    if (flag) return [label, () => retryWith(flag)];
    return [label, () => (href ? location.assign(href) : location.reload())];
  });
  toast(problem, buttons, true);
}

// Shows a message in place of the last one. One that has something to read or decide stays until it is closed.
export function toast({ message, hint, details = [] }, buttons = [], isProblem = false) {
  const box = element("div", isProblem ? "toast bad" : "toast");
  if (isProblem) box.setAttribute("role", "alert");
  const words = element("div", "words");
  words.append(element("b", "", message), ...details.map((line) => element("p", "mono", line)));
  if (hint) words.append(element("p", "muted", hint));
  const row = element("div", "buttons");
  const earlierFocus = document.activeElement;
  for (const [label, action] of [...buttons, ["Close", () => {}]]) {
    const button = element("button", label === "Close" ? "quiet" : "", label);
    button.addEventListener("click", () => {
      if (box.contains(document.activeElement)) earlierFocus.focus({ preventScroll: true });
      box.remove();
      action();
    });
    row.append(button);
  }
  box.append(words, row);
  toasts.replaceChildren(box);
  if (isProblem && buttons.length) row.lastChild.focus();
  if (!isProblem && !details.length) setTimeout(() => box.matches(":hover") || box.remove(), TOAST_MILLISECONDS);
}

export function closeToast() {
  toasts.querySelector(".buttons > :last-child")?.click();
}

const carried = sessionStorage.getItem("toast");
sessionStorage.removeItem("toast");
if (carried) toast(JSON.parse(carried));
