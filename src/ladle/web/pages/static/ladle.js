// Keeps a page current, and sends files. Everything else works without it.

const main = document.querySelector("main");
const offline = document.querySelector("#offline");

// Changes only what differs, so that focus, selected text and open details stay as they are.
function morph(node, fresh) {
  if (!(node instanceof Element)) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-keep")) return;
  for (const { name } of [...node.attributes]) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  for (const child of [...node.children]) if (child.id && !ids.has(child.id)) child.remove();
  wanted.forEach((child, index) => {
    const old = node.childNodes[index];
    if (old?.nodeName === child.nodeName && old.id === child.id) morph(old, child);
    else node.insertBefore(child, old ?? null);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

// White space between blocks would put old and new children out of step.
function tighten(root) {
  for (const parent of [root, ...root.querySelectorAll("section, tbody, .actions")]) {
    for (const child of [...parent.childNodes]) if (child instanceof Text && !child.data.trim()) child.remove();
  }
  return root;
}

async function refresh() {
  let trouble = "";
  try {
    const response = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
    if (response.status === 401) return location.reload();
    // ladle: ignore[whole-read] one of our own pages, whose lists are capped
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) {
      morph(tighten(main), tighten(page.querySelector("main")));
      document.title = page.title;
    } else {
      trouble = `This page is not current. ${page.querySelector("main p")?.textContent ?? "Trying again."}`;
    }
  } catch {
    trouble = "The server does not answer, so this page is not current. Trying again.";
  }
  if (offline.textContent !== trouble) offline.textContent = trouble;
  refreshLater();
}

function refreshLater() {
  const seconds = Number(main.dataset.refresh);
  const whenSeen = () => (document.hidden ? document.addEventListener("visibilitychange", whenSeen, { once: true }) : refresh());
  if (seconds) setTimeout(whenSeen, seconds * 1000);
}

function upload(form) {
  const [button, progress, alert] = ["button", "progress", "[role=alert]"].map((part) => form.querySelector(part));
  const file = form.elements.file.files[0];
  const show = (busy, message = "") => {
    [button.disabled, progress.hidden, alert.hidden, alert.textContent] = [busy, !busy, !message, message];
  };
  if (file.size > Number(form.dataset.max)) return show(false, `${file.name} is too large for this flow.`);
  const request = new XMLHttpRequest(); // fetch tells nothing of an upload's progress
  const query = new URLSearchParams({ mode: form.dataset.mode });
  if (form.elements.date_order?.value) query.set("date_order", form.elements.date_order.value);
  request.open("PUT", `${form.action}${encodeURIComponent(file.name)}?${query}`);
  request.responseType = "json";
  request.upload.onprogress = (event) => (progress.value = event.loaded / (event.total || 1));
  request.onloadend = () => {
    if (request.status !== 202) return show(false, request.response?.error ?? "The upload broke off. Try again.");
    location.assign(`/runs/${request.response.run}`);
  };
  show(true);
  request.send(file);
}

let submitted = -Infinity;
document.addEventListener("submit", (event) => {
  const form = event.target;
  const isRepeat = form.method === "post" && event.timeStamp - submitted < 1000; // the second half of a double click
  if (isRepeat || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  submitted = event.timeStamp;
  if (form.matches(".upload")) {
    event.preventDefault();
    upload(form);
  }
});

// Pages are never cached, so Back loads one anew. Its entry in the history keeps the keyboard's place and the scroll.
const controls = () => [...main.querySelectorAll("a, button, input, select, summary")];
const nameOf = (control) => control.id || control.getAttribute("href") || control.name || control.textContent;

addEventListener("beforeunload", () => {
  const place = controls().includes(document.activeElement) ? nameOf(document.activeElement) : null;
  history.replaceState({ place, top: scrollY }, "");
});

addEventListener("pageshow", (event) => {
  if (event.persisted) return location.reload(); // a browser that kept it shows old figures and spent forms
  if (!history.state) return;
  controls().find((control) => nameOf(control) === history.state.place)?.focus({ preventScroll: true });
  scrollTo(0, history.state.top);
});

refreshLater();
