// Keeps the page up to date, and adds the search box, dropping a file and copying. All else works without it.
"use strict";

const main = document.getElementById("main");
const byId = (id) => document.getElementById(id);
let served = main.cloneNode(true); // as the server last sent it
const typed = new Map(); // by id: what the user has entered or unfolded
let stamp = document.body.dataset.stamp;
let timer;
let sentAt = -Infinity;

function say(text) {
  if (byId("spoken").textContent !== text) byId("spoken").textContent = text;
}

function sayNews() {
  say([...document.querySelectorAll("[data-flash], [data-say]")].map((each) => each.textContent).join(" "));
}

function search() {
  const wanted = byId("search")?.value.trim().toLowerCase();
  if (wanted === undefined) return;
  const rows = [...main.querySelectorAll("[data-name]")];
  for (const row of rows) row.hidden = !row.dataset.name.includes(wanted);
  byId("no-match").hidden = rows.some((row) => !row.hidden);
}

// Replaces no more than has changed, so that a click on Cancel is not lost while the progress beside it moves.
// A control is never edited: it must not turn into another under the user's finger.
function patch(live, old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!old.cloneNode().isEqualNode(fresh.cloneNode()) || old.matches("a, button, textarea")) {
    live.replaceWith(fresh.cloneNode(true));
  } else if ([live, old].some((each) => each.childNodes.length !== fresh.childNodes.length)) {
    live.replaceChildren(...fresh.cloneNode(true).childNodes);
  } else {
    [...live.childNodes].forEach((child, place) => patch(child, old.childNodes[place], fresh.childNodes[place]));
  }
}

const likeness = (control) => control.id || control.value || `${control.href} ${control.textContent}`;

function show(page) {
  const focused = main.contains(document.activeElement) && document.activeElement;
  const fresh = page.getElementById("main");
  patch(main, served, fresh);
  served = fresh;
  for (const [id, [property, value]] of typed) {
    if (byId(id) && byId(id)[property] !== value) byId(id)[property] = value;
  }
  if (focused && !focused.isConnected) {
    const controls = [...main.querySelectorAll("a, button:enabled, input, textarea, summary")];
    (controls.find((each) => likeness(each) === likeness(focused)) ?? main).focus({ preventScroll: true });
  }
  document.title = page.title;
  document.body.dataset.install = page.body.dataset.install;
  search();
  sayNews();
}

async function pulse() {
  try {
    const inSight = document.hidden ? "" : document.body.dataset.install;
    const now = (await (await fetch(`${document.body.dataset.pulse}?install=${inSight}`)).json()).stamp;
    if (now !== stamp && !document.hidden) {
      const reply = await fetch(location.href, { headers: { "X-Refresh": "1" } });
      if (reply.redirected) history.replaceState(null, "", reply.url);
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      stamp = page.body.dataset.stamp || now;
      show(page);
    }
    byId("closed").hidden = true;
  } catch {
    byId("closed").hidden = false;
  }
  pulseIn(document.hidden ? 20000 : 700);
}

function pulseIn(milliseconds) {
  clearTimeout(timer);
  timer = setTimeout(pulse, milliseconds);
}

document.addEventListener("visibilitychange", () => pulseIn(0));

document.addEventListener("input", ({ target }) => {
  if (target.type === "file") return target.form.requestSubmit();
  const property = target.type === "checkbox" ? "checked" : "value";
  typed.set(target.id, [property, target[property]]);
  search();
});

document.addEventListener("click", async ({ target }) => {
  const folded = target.closest("summary")?.parentElement;
  if (folded) typed.set(folded.id, ["open", !folded.open]);
  if (target.dataset.copy) {
    byId(target.dataset.copy).select();
    await navigator.clipboard.writeText(byId(target.dataset.copy).value);
    target.textContent = "Copied";
    say("Copied");
  }
});

// The service would refuse the second half of a double click, and say so for nothing.
document.addEventListener("submit", (event) => {
  if (event.timeStamp - sentAt < 1500) event.preventDefault();
  else sentAt = event.timeStamp;
});

const bringsFile = (event) => byId("explain") && event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => bringsFile(event) && event.preventDefault());
document.addEventListener("drop", (event) => {
  if (!bringsFile(event)) return;
  event.preventDefault();
  byId("file").files = event.dataTransfer.files;
  byId("explain").requestSubmit();
});

setTimeout(sayNews, 300); // screen readers pass over what is there from the start
pulseIn(300);
