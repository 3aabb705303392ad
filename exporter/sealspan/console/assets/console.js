"use strict";

const POLL_MILLISECONDS = 2000;
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function setText(element, text) {
  // Screen readers announce every write to a live region, changed or not.
  if (element && element.textContent !== text) element.textContent = text;
}

async function get(address) {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.status === 401 ? "not signed in" : `error ${response.status}`);
  return response;
}

async function getPage(address) {
  return new DOMParser().parseFromString(await (await get(address)).text(), "text/html");
}

// Signing in leaves the form token in the fragment: guard.py says why no page holds it.
function setUpForms() {
  if (location.hash.startsWith("#form=")) {
    const token = location.hash.slice("#form=".length);
    history.replaceState(null, "", location.pathname + location.search);
    localStorage.setItem("form_token", token);
  }
  document.addEventListener("submit", ({ target }) => {
    if (target.elements.form_token) target.elements.form_token.value = localStorage.getItem("form_token") ?? "";
  });
  // Empty filters stay out of the address.
  one(".filters")?.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    one("[name=q]").focus();
  });
}

async function loadPart(element) {
  try {
    element.replaceChildren(...(await getPage(element.dataset.load)).body.childNodes);
  } catch (error) {
    setText(one("small", element), `could not be counted (${error.message}): narrow the time`);
  }
}

// Every action's card is already in the page, so choosing one needs no request and keeps the graph's place.
function setUpGraph(evidence) {
  const cards = all(".card", evidence);
  const addressOf = (link) => link.getAttribute("href");
  const choose = (address) => {
    for (const card of cards) card.hidden = card.dataset.address !== address;
    for (const link of all(".graph a")) link.setAttribute("aria-current", addressOf(link) === address);
    one(".graph [aria-current=true]")?.scrollIntoView({ block: "nearest" });
  };
  let opener = null;
  one(".overview").addEventListener("click", (event) => {
    const link = event.target.closest("a");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
    if (!cards.some((card) => card.dataset.address === addressOf(link))) return;
    event.preventDefault();
    history.replaceState(null, "", addressOf(link));
    choose(addressOf(link));
    opener = link;
    evidence.scrollTop = 0;
    evidence.focus({ preventScroll: getComputedStyle(evidence).position === "sticky" });
  });
  evidence.addEventListener("keydown", ({ key }) => {
    if (key === "Escape") opener?.focus();
  });
  const place = scrollY;
  choose(cards.find((card) => !card.hidden).dataset.address);
  const isAskedFor = new URLSearchParams(location.search).has("action");
  if (!isAskedFor || getComputedStyle(evidence).position !== "sticky") scrollTo(0, place);
}

function countDown() {
  for (const element of all("[data-seconds-left]")) {
    element.dataset.deadline ??= Date.now() + element.dataset.secondsLeft * 1000;
    const left = Math.max(0, Math.round((element.dataset.deadline - Date.now()) / 1000));
    const [hours, minutes] = [Math.floor(left / 3600), Math.floor(left / 60) % 60];
    const twoDigits = (number) => String(number).padStart(2, "0");
    setText(element, `${hours ? `${hours}:${twoDigits(minutes)}` : minutes}:${twoDigits(left % 60)} left`);
  }
}

// Nothing is ever removed, reordered or resized, so nothing moves under the pointer or takes the focus.
async function showRequests(statuses) {
  const waiting = Object.values(statuses).filter((status) => status === "pending").length;
  setText(one("#waiting"), waiting ? String(waiting) : "");
  document.title = (waiting ? `(${waiting}) ` : "") + document.title.replace(/^\(\d+\) /, "");
  const shown = new Set();
  for (const element of all("[data-request]")) {
    const status = statuses[element.dataset.request] ?? "gone";
    shown.add(element.dataset.request);
    element.dataset.status = status;
    setText(one(".status", element), status);
    for (const buttons of all("[data-only-while]", element)) buttons.disabled = buttons.dataset.onlyWhile !== status;
  }
  const list = one("#requests");
  const belongs = (status) => "all" in list.dataset || status === "pending" || status === "approved";
  if (list && Object.entries(statuses).some(([id, status]) => !shown.has(id) && belongs(status))) {
    list.append(...all("[data-request]", await getPage(location.href)).filter((row) => !shown.has(row.dataset.request)));
    countDown();
  }
}

function showHealth(text, result) {
  setText(one("#health"), text);
  one("#health").dataset.result = result;
}

function showVerification({ verification, verifying }) {
  if (one("#verifying") && !verifying) location.reload();
  if (!verification) return showHealth("Verifying the journal…", "");
  const at = verification.at.slice(0, 16).replace("T", " ");
  const words = verification.result === "verified" ? "Journal verified" : `Verification ${verification.result}`;
  showHealth(`${words} ${at} UTC`, verification.result);
}

async function poll() {
  try {
    const live = await (await get("/live")).json();
    showVerification(live);
    setText(one("#problem"), live.problem ?? "");
    if (live.requests) await showRequests(live.requests);
    else setText(one("#waiting"), live.problem ? "?" : "");
  } catch (error) {
    showHealth(error instanceof TypeError ? "The console is not answering" : `Not updating: ${error.message}`, "lost");
    setText(one("#problem"), "This page is no longer updated. Start `sealspan console`, and open the link that it prints.");
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

setUpForms();
all("[data-load]").forEach(loadPart);
all("#evidence").forEach(setUpGraph);
countDown();
setInterval(countDown, 1000);
poll();
