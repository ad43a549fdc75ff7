// The console's script. It refreshes live pages, calls the API from forms, handles shortcuts, and holds the token.
// It writes text only as text nodes, and takes markup only from the console's own pages.
"use strict";

const REFRESH_MS = 1000;
/** A slow page is polled less often, so that it takes only a fraction of the cluster's time. */
const REST_PER_WORK = 4;
const TOAST_MS = 4000;
const TYPING_MS = 150;
/** State that the server does not know of. */
const OWN_ATTRIBUTES = ["open", "aria-busy"];
const HIDDEN = /[\p{Cc}\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu;
const PHRASE = /"(?:[^"\\]|\\.)*"|`([^`]+)`|[^"`]+|./g;

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

let isPaused = false;
/** Counts the requests for the page, so that a late response does not replace a newer one. */
let latestRequest = 0;
let toastTimer = 0;
let typingTimer = 0;

takeTokenFromLink();
// Runs before the first paint, so that neither the wrong theme nor a needless sign-in form flashes by.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
document.documentElement.classList.toggle("signing-in", sessionStorage.getItem("token") !== null);

document.addEventListener("DOMContentLoaded", async () => {
  if (document.getElementById("sign-in") && sessionStorage.getItem("token") !== null) await refresh();
  document.documentElement.classList.remove("signing-in");
  followChoices();
  const news = sessionStorage.getItem("news");
  sessionStorage.removeItem("news");
  if (news) toast(news);
  stayLive();
});
// After a restart the new link differs from the open page only in its fragment, so the browser loads nothing by itself.
window.addEventListener("hashchange", () => takeTokenFromLink() && location.reload());
document.addEventListener("click", onClick);
document.addEventListener("submit", onSubmit);
document.addEventListener("input", onInput);
document.addEventListener("change", followChoices);
document.addEventListener("keydown", onKey);
document.addEventListener("formdata", (event) => dropBlanks(/** @type {FormDataEvent} */ (event).formData), true);

// Staying live

async function stayLive() {
  const began = performance.now();
  if (byId("main").hasAttribute("data-live") && !document.hidden && !isPaused && !isBeingRead()) await refresh();
  setTimeout(stayLive, Math.max(REFRESH_MS, (performance.now() - began) * REST_PER_WORK));
}

/** Whether a record is expanded or text is selected. A refresh would then move it away from the reader. */
function isBeingRead() {
  return document.querySelector(".record[open]") !== null || getSelection()?.isCollapsed === false;
}

async function refresh() {
  const request = ++latestRequest;
  const text = await call(location.href)
    .then((response) => response.text())
    .catch(() => null);
  if (request !== latestRequest) return;
  byId("offline").hidden = text !== null;
  const page = new DOMParser().parseFromString(text ?? "", "text/html");
  const main = page.getElementById("main");
  if (!main) return;
  if (page.getElementById("sign-in")) sessionStorage.removeItem("token");
  document.title = page.title;
  morph(byId("sections"), page.getElementById("sections") ?? byId("sections"));
  morph(byId("main"), main);
  followChoices();
}

/**
 * Makes `old` like `fresh` by changing only what differs, so that focus, scrolling and a click under way survive.
 * What the user is filling in is left alone.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh) || (old instanceof HTMLDialogElement && old.open)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.role === "search") return;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !OWN_ATTRIBUTES.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = new Set([...fresh.children].map(identity));
  for (const child of [...old.children]) {
    if (!wanted.has(identity(child))) child.remove();
  }
  let place = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    if (place && identity(place) === identity(child)) {
      morph(place, child);
      place = place.nextSibling;
    } else {
      old.insertBefore(child, place);
    }
  }
  while (place) {
    const surplus = place;
    place = place.nextSibling;
    surplus.remove();
  }
}

/**
 * The key by which `morph` matches nodes. It includes the API call, so that a second click cannot make another call.
 * @param {Node} node
 */
function identity(node) {
  return node instanceof HTMLElement
    ? `${node.nodeName}#${node.getAttribute("id")} ${node.dataset.api}`
    : node.nodeName;
}

// Calling the API

/**
 * The start-up message's link has the token in its fragment, which no request carries. This moves it from the address bar
 * to the tab's storage, and says whether there was one.
 */
function takeTokenFromLink() {
  const token = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return false;
  sessionStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

/**
 * The token goes only into this header. A cookie would also go to every other server on this host.
 * @param {string} url
 * @param {RequestInit} [options]
 */
function call(url, options) {
  const token = sessionStorage.getItem("token");
  return fetch(url, { ...options, headers: token === null ? {} : { Authorization: `Bearer ${token}` } });
}

/** @param {Response} response */
async function succeeded(response) {
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @param {SubmitEvent} event */
async function onSubmit(event) {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const send = form.matches("#sign-in") ? signIn : form.dataset.api ? submit : null;
  if (!send) return;
  event.preventDefault();
  const button = event.submitter;
  if (button?.ariaBusy) return;
  button?.setAttribute("aria-busy", "true");
  try {
    await send(form);
  } catch (error) {
    complain(error, form.querySelector(".error"));
  }
  button?.removeAttribute("aria-busy");
}

async function signIn() {
  const token = /** @type {HTMLInputElement} */ (byId("token")).value.trim();
  // The cluster's token is printable ASCII, and a header can carry nothing else.
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, " "));
  await refresh();
  if (document.getElementById("sign-in")) throw new Error("That is not this cluster's token.");
}

/** @param {HTMLFormElement} form */
async function submit(form) {
  const [method, path = ""] = (form.dataset.api ?? "").split(" ");
  const body = method === "POST" ? (form.dataset.body ?? JSON.stringify(bodyOf(form))) : null;
  const answer = await (await succeeded(await call(path, { method, body }))).json();
  const fill = (template = "") => template.replace(/\{(\w+)\}/g, (_, name) => (answer[0] ?? answer)[name]);
  if (form.dataset.then) {
    sessionStorage.setItem("news", fill(form.dataset.done));
    location.assign(fill(form.dataset.then));
    return;
  }
  form.closest("dialog")?.close();
  toast(fill(form.dataset.done));
  await refresh();
}

/**
 * A field's name is its path in the JSON, as in `records/0/key`. An empty field is left out, unless it is `text` or
 * a `word`.
 * @param {HTMLFormElement} form
 */
function bodyOf(form) {
  /** @type {Record<string, any>} */
  const body = {};
  for (const field of /** @type {NodeListOf<Field>} */ (form.querySelectorAll("[name]:enabled"))) {
    const kind = field.dataset.as ?? (field.type === "text" ? "" : field.type);
    const isBlank = field.value === "" && kind !== "text" && kind !== "word";
    if (isBlank || field.matches("[type=checkbox]:not(:checked)")) continue;
    const path = field.name.split("/");
    const parent = path
      .slice(0, -1)
      .reduce((at, step, depth) => (at[step] ??= path[depth + 1] === "0" ? [] : {}), body);
    parent[path[path.length - 1] ?? ""] = typed(field.value, kind);
  }
  return body;
}

/**
 * @param {string} text
 * @param {string} kind
 */
function typed(text, kind) {
  switch (kind) {
    case "number":
      return Number(text);
    case "datetime-local":
      return Date.parse(`${text}Z`);
    case "json":
      return JSON.parse(text);
    case "word":
      return text.replace(/\s/g, "");
    case "base64":
      return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
    case "map":
      return Object.fromEntries(pairs(text));
    case "pairs":
      return pairs(text).map(([key, value]) => ({ key, value }));
    default:
      return text;
  }
}

/** @param {string} text */
function pairs(text) {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return lines.map((line) => {
    const sign = line.indexOf("=");
    if (sign < 0) throw new Error(`Write each line as name=value. This one has no "=": ${line}`);
    return [line.slice(0, sign).trim(), line.slice(sign + 1).trim()];
  });
}

/**
 * Downloads through `fetch`. A plain link could not carry the token, and would save an error response as the file.
 * @param {HTMLAnchorElement} link
 */
async function download(link) {
  const href = URL.createObjectURL(await (await succeeded(await call(link.href))).blob());
  Object.assign(document.createElement("a"), { href, download: link.download }).click();
  URL.revokeObjectURL(href);
}

// Clicks, typing and keys

/** @param {MouseEvent} event */
function onClick(event) {
  const target = event.target instanceof Element ? event.target.closest("button, a") : null;
  if (!(target instanceof HTMLElement)) return;
  const { open, fill, copy, close } = target.dataset;
  if (open) openDialog(open, fill);
  if (close !== undefined) target.closest("dialog")?.close();
  if (copy) copyText(copy).catch(() => toast("This browser lets only localhost and HTTPS pages copy.", "bad"));
  if (target.id === "theme") switchTheme();
  if (target.id === "pause") switchPause(target);
  if (target instanceof HTMLAnchorElement && target.download) {
    event.preventDefault();
    download(target).catch((error) => complain(error, null));
  }
}

/**
 * @param {string} id
 * @param {string} [text] for its first text area
 */
function openDialog(id, text) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  const area = dialog.querySelector("textarea");
  if (area && text !== undefined) area.value = text;
  dialog.querySelector(".error")?.replaceChildren();
  dialog.showModal();
}

/** @param {string} text */
async function copyText(text) {
  await navigator.clipboard.writeText(text);
  toast("Copied");
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

/** @param {HTMLElement} button */
function switchPause(button) {
  isPaused = !isPaused;
  button.ariaPressed = String(isPaused);
  button.querySelector("span")?.replaceChildren(isPaused ? "Paused" : "Live");
}

/**
 * Applies a filter while the user types it.
 * @param {Event} event
 */
function onInput({ target }) {
  if (!(target instanceof HTMLInputElement && target.form?.hasAttribute("data-instant"))) return;
  const url = new URL(location.href);
  url.searchParams.delete("page");
  url.searchParams.delete(target.name);
  if (target.value) url.searchParams.set(target.name, target.value);
  history.replaceState(null, "", url);
  clearTimeout(typingTimer);
  typingTimer = setTimeout(refresh, TYPING_MS);
}

/** Shows the form sections that the drop-down lists select. The other sections are not sent. */
function followChoices() {
  for (const part of document.querySelectorAll("fieldset")) {
    const [name, value] = (part.dataset.when ?? "").split("=");
    const list = /** @type {HTMLSelectElement | null | undefined} */ (
      part.form?.querySelector(`[data-choice=${name}]`)
    );
    part.hidden = part.disabled = list?.value !== value;
  }
}

/**
 * Keeps links short.
 * @param {FormData} data
 */
function dropBlanks(data) {
  for (const [name, value] of [...data]) {
    if (value === "") data.delete(name);
  }
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const focused = document.activeElement;
  // Some layouts need Alt or AltGr for the brackets.
  const isChord = event.metaKey || ((event.ctrlKey || event.altKey) && !"[]".includes(event.key));
  if (isChord || document.querySelector("dialog[open]")) return;
  if (focused instanceof HTMLElement && focused.matches("input, select, textarea")) {
    if (event.key === "Escape") focused.blur();
    return;
  }
  const target = event.key === "j" ? nextRow(1) : event.key === "k" ? nextRow(-1) : keyed(event.key);
  if (!(target instanceof HTMLElement)) return;
  event.preventDefault();
  if (target.matches("input, [data-row] *")) target.focus();
  else target.click();
}

/** @param {string} key */
function keyed(key) {
  return document.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

/** @param {number} step */
function nextRow(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const current = rows.findIndex((row) => row.contains(document.activeElement));
  return rows[Math.max(0, current + step)]?.querySelector("summary, a, button");
}

// Messages

/**
 * @param {unknown} error
 * @param {Element | null} place
 */
function complain(error, place) {
  const message = error instanceof Error && !(error instanceof TypeError) ? error.message : "Ottla does not answer.";
  if (place) place.replaceChildren(...sentence(message));
  else toast(message, "bad");
}

/** @param {string} text */
function toast(text, tone = "good") {
  const element = byId("toast");
  element.replaceChildren(...sentence(text));
  element.className = `shown ${tone}`;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.classList.remove("shown"), tone === "good" ? TOAST_MS : 2 * TOAST_MS);
}

/**
 * Shows a message as `sentence` in `text.rs` does: hidden characters as escapes, and code without its backticks.
 * @param {string} message
 */
function sentence(message) {
  const text = message.replace(HIDDEN, (hidden) => `\\u{${hidden.charCodeAt(0).toString(16)}}`);
  return [...text.matchAll(PHRASE)].map(([phrase, code]) =>
    code ? Object.assign(document.createElement("code"), { textContent: code }) : phrase,
  );
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}
