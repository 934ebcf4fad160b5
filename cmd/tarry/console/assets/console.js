// Pages work without this file. It keeps them up to date, previews a schedule
// while it is typed, and adds keyboard shortcuts.
"use strict";

const REFRESH_MS = 2000;
const $ = (selector) => document.querySelector(selector);

// morph makes a node look like its fresh copy, and keeps the nodes that are
// still there, so that focus and open details survive.
function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // A control is never turned into one that does something else.
  const key = (n) => [n.nodeName, ...["id", "href", "action"].map((a) => n.getAttribute?.(a))].join(" ");
  let next = node.firstChild;
  for (const child of [...fresh.childNodes]) {
    let match = next;
    while (child.id && match && key(match) !== key(child)) match = match.nextSibling;
    if (!match || key(match) !== key(child)) {
      node.insertBefore(child, next);
      continue;
    }
    while (next !== match) next = drop(next);
    next = match.nextSibling;
    morph(match, child);
  }
  while (next) next = drop(next);
}

function drop(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

async function load(url, options) {
  const reply = await fetch(url, { ...options, signal: AbortSignal.timeout(30000) });
  return { reply, page: new DOMParser().parseFromString(await reply.text(), "text/html") };
}

function keepLive(toggle) {
  let paused = false;
  const say = (text, state) => Object.assign(toggle, { textContent: text, className: "live " + state });
  toggle.addEventListener("click", () => {
    paused = !paused;
    say(paused ? "Paused" : "Live", paused ? "off" : "on");
  });
  toggle.hidden = false;

  async function refresh() {
    const began = performance.now();
    if (!paused && !document.hidden && getSelection().isCollapsed) {
      try {
        const { reply, page } = await load(location.href);
        if (!reply.ok) throw new Error(reply.statusText);
        if (!paused) {
          morph($("#live"), page.querySelector("#live"));
          say("Live", "on");
          if (!page.querySelector("#live-toggle")) return void (toggle.hidden = true);
        }
      } catch {
        say("Not updating", "lost");
      }
    }
    // A slow page is asked for less often, so that open tabs do not add to a database's troubles.
    setTimeout(refresh, Math.max(REFRESH_MS, Math.min(5 * (performance.now() - began), 30000)));
  }
  setTimeout(refresh, $(".notice") ? 500 : REFRESH_MS);
}

function previewWhileTyping(form) {
  let timer;
  let latest = 0;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(async () => {
      const mine = ++latest;
      const body = new URLSearchParams(new FormData(form));
      body.set("preview", "1");
      body.delete("input");
      // Saving the form cuts this request short.
      const { page } = await load(form.action, { method: "POST", body }).catch(() => ({}));
      const fresh = page?.querySelector("#preview");
      if (fresh && mine === latest) morph($("#preview"), fresh);
    }, 250);
  });
}

function listenForShortcuts() {
  let previous = "";
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
    const afterG = previous === "g";
    previous = event.key;
    if (afterG) {
      [...document.querySelectorAll("nav a")].find((a) => a.dataset.key === event.key)?.click();
    } else if (event.key === "/") {
      event.preventDefault();
      $("#find").focus();
    } else if (event.key === "j" || event.key === "k") {
      const rows = [...document.querySelectorAll("main .row-link")];
      const at = rows.indexOf(document.activeElement);
      rows[at < 0 ? 0 : at + (event.key === "j" ? 1 : -1)]?.focus();
    }
  });
}

const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}
if ($("#live-toggle")) keepLive($("#live-toggle"));
if ($("#schedule-form")) previewWhileTyping($("#schedule-form"));
if ($("nav")) listenForShortcuts();
