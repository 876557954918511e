// Every address gives a whole page. This only swaps the parts that changed, and adds keys.

const POLL_MS = 1000;
const TYPING_MS = 120;

/** @type {(selector: string, root?: ParentNode) => HTMLElement[]} */
const all = (selector, root = document) => [...root.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);

/** Counts what the person has asked for, so that a late answer cannot undo a newer one. */
let requests = 0;
/** The call that is highlighted. @type {string | undefined} */
let selected;
/** The HTML that each live part last had. @type {Map<string, string>} */
const shown = new Map();

/** @param {string} text */
function complain(text) {
  for (const banner of all("#problem")) {
    banner.textContent = text;
    banner.hidden = !text;
  }
}

/**
 * @param {string} url
 * @param {RequestInit} [options]
 * @returns {Promise<Document | undefined>} unless it failed, was overtaken or led elsewhere
 */
async function load(url, options) {
  const request = requests;
  try {
    const response = await fetch(url, options);
    const text = await response.text();
    if (response.redirected) return void location.assign(response.url);
    if (!response.ok) return void complain(text);
    return request === requests ? new DOMParser().parseFromString(text, "text/html") : undefined;
  } catch {
    return void complain("The inspector does not answer. Is `haft inspect` still running?");
  }
}

/** @type {(page: Document, ids: string[]) => void} */
function swap(page, ids) {
  const { id: focused, dataset } = document.activeElement instanceof HTMLElement ? document.activeElement : document.body;
  const open = all("details[open][id]").map((details) => details.id);
  const scrolled = all(".diagram")[0]?.scrollTop ?? 0;
  for (const id of ids) {
    const fresh = page.getElementById(id);
    if (fresh) document.getElementById(id)?.replaceWith(fresh);
  }
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  if (ids.includes("flow")) all(".diagram")[0]?.scrollTo(0, scrolled);
  (document.getElementById(focused) ?? all(".pager a").find((link) => link.dataset.key === dataset.key))?.focus({ preventScroll: true });
  highlight();
}

function highlight() {
  for (const part of all("[data-call]")) {
    part.classList.toggle("selected", part.dataset.call === selected);
    if (part instanceof HTMLButtonElement) part.ariaPressed = String(part.dataset.call === selected);
  }
}

function markCurrentStep() {
  for (const row of all(".step[aria-current]")) row.removeAttribute("aria-current");
  const [diagram, row] = [all(".diagram")[0], document.getElementById(`step-${all("#step")[0]?.dataset.at}`)];
  if (!diagram || !row) return;
  row.setAttribute("aria-current", "step");
  // Only the diagram scrolls, so that on a narrow screen the details stay in view.
  diagram.scrollTop = Math.min(row.offsetTop - 40, Math.max(diagram.scrollTop, row.offsetTop + row.offsetHeight + 40 - diagram.clientHeight));
}

/** @param {HTMLAnchorElement} link */
async function goToStep(link) {
  requests++;
  const page = await load(link.href);
  if (!page) return;
  history.replaceState(null, "", link.href);
  swap(page, [document.getElementById(`step-${link.dataset.step}`) ? "detail" : "flow"]);
  markCurrentStep();
}

/** @type {(form: HTMLFormElement, ids: string, submitter?: HTMLElement | null) => Promise<void>} */
async function submit(form, ids, submitter) {
  const fields = new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));
  // A tool's field may be named `action` or `method`, and would hide the form's property.
  const [action, posts] = [form.getAttribute("action") ?? "", form.getAttribute("method") === "post"];
  requests++;
  complain("");
  submitter?.setAttribute("aria-disabled", "true");
  const page = await (posts ? load(action, { method: "POST", body: fields }) : load(`${action}?${fields}`));
  submitter?.removeAttribute("aria-disabled");
  if (!page) return;
  if (!posts) history.replaceState(null, "", `${action}?${fields}`);
  swap(page, ids.split(" "));
}

async function refresh() {
  const live = all("[data-live]")[0];
  const page = live && !document.hidden ? await load(location.href) : undefined;
  const fresh = page?.getElementById(live.id);
  if (page && fresh) {
    const changed = fresh.dataset.version ? fresh.dataset.version !== live.dataset.version : fresh.innerHTML !== (shown.get(live.id) ?? live.innerHTML);
    shown.set(live.id, fresh.innerHTML);
    if (changed) {
      swap(page, [live.id]);
      markCurrentStep();
    }
  }
  setTimeout(refresh, POLL_MS);
}

/** @type {(area: HTMLTextAreaElement, line: number) => void} */
function selectLine(area, line) {
  const lines = area.value.split("\n").slice(0, line);
  const end = lines.join("\n").length;
  area.focus();
  area.setSelectionRange(end - (lines.at(-1)?.trimStart().length ?? 0), end);
}

document.addEventListener("click", (event) => {
  const target = event.target instanceof Element ? event.target.closest("[data-call], [data-step], [data-line]") : null;
  if (!(target instanceof HTMLElement) || event.ctrlKey || event.metaKey) return;
  const { call, line } = target.dataset;
  if (call) {
    selected = selected === call && target instanceof HTMLButtonElement ? undefined : call;
    highlight();
  }
  const definitions = document.getElementById("definitions");
  if (line && definitions instanceof HTMLTextAreaElement) selectLine(definitions, Number(line));
  if (target instanceof HTMLAnchorElement) {
    event.preventDefault();
    goToStep(target);
  }
});

document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  if (submitter?.hasAttribute("aria-disabled")) return;
  submit(form, form.getAttribute("data-swap") ?? form.getAttribute("data-as-you-type") ?? "main", submitter);
});

let typing = 0;
document.addEventListener("input", (event) => {
  const form = event.target instanceof Element ? event.target.closest("form[data-as-you-type]") : null;
  clearTimeout(typing);
  if (form instanceof HTMLFormElement) typing = setTimeout(() => form.requestSubmit(), TYPING_MS);
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const target = all("[data-key]").find((element) => element.dataset.key?.split(" ").includes(event.key));
  if (!target || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  if (target instanceof HTMLAnchorElement) target.click();
  else target.focus();
});

document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", async (event) => {
  const [file, area] = [event.dataTransfer?.files[0], all("[data-drop] textarea, #definitions")[0]];
  if (!file) return;
  event.preventDefault();
  if (!(area instanceof HTMLTextAreaElement)) return complain("Drop a conversation on the list of runs.");
  area.value = await file.text();
  area.form?.requestSubmit();
});

markCurrentStep();
setTimeout(refresh, POLL_MS);
