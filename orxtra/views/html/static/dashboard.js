// Shows the view that the address names, fetches it again when something happens, and posts what buttons ask for.

import { followEvents, post, Refusal, request, token } from "./api.js";
import { morphChildren } from "./morph.js";
import { localiseTimes, showFound, showPanel } from "./page.js";

const ROUTE = /^#\/(runs(\/[\w-]+)?|inbox|jobs)(\?|$)/;
const SHORTEST_REST = 250;
const REST_PER_WORK = 4; // a huge run is fetched less often, which leaves the server its time for running it
const TICK = 3000;

const [main, nav, signIn] = ["main", "nav", "#sign-in"].map((selector) => document.querySelector(selector));
const [connection, toast, inboxCount] = ["connection", "toast", "inbox-count"].map((id) => document.getElementById(id));

let loading, listening, timer, toastTimer;
let restUntil = 0;
let isStale = false;
let searchedView;

const view = () => main.firstElementChild;
const route = () => (ROUTE.test(location.hash) ? location.hash.slice(2) : "runs");
const routeOfView = () => route().replace(/\?task=.*/, "");

async function load() {
  loading?.abort();
  const mine = (loading = new AbortController());
  const began = performance.now();
  isStale = false;
  try {
    const address = new URL(`views/${route()}`, location);
    if (searchedView === view() && main.dataset.route === routeOfView()) address.searchParams.set("searching", true);
    const response = await request(address, { signal: mine.signal });
    show(await response.text());
    inboxCount.textContent = response.headers.get("Orxtra-Inbox");
    if (!listening) setConnection("polling");
  } catch (error) {
    if (!mine.signal.aborted) explain(error);
  }
  if (loading !== mine) return;
  loading = null;
  restUntil = performance.now() + Math.max(SHORTEST_REST, (performance.now() - began) * REST_PER_WORK);
  if (isStale) loadSoon();
}

function loadSoon() {
  isStale = true;
  clearTimeout(timer);
  if (!loading) timer = setTimeout(() => token.get() && load(), restUntil - performance.now());
}

function show(html) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const isNew = main.dataset.route !== routeOfView();
  main.dataset.route = routeOfView();
  localiseTimes(fresh);
  if (isNew) main.replaceChildren(fresh);
  else morphChildren(main, fresh);
  if (isNew) scrollTo(0, 0);
  if (isNew && document.activeElement === document.body) main.focus({ preventScroll: true });
  document.title = `${view().dataset.title} · orxtra`;
  showFound(morphChildren);
  showPanel(morphChildren);
}

function explain(error) {
  if (!(error instanceof Refusal)) return setConnection("offline");
  if (error.status === 401) return signOut(error.message);
  if (error.status === 403 && !location.hash) return location.replace("#/inbox");
  main.replaceChildren(Object.assign(document.createElement("p"), { className: "card empty", textContent: error.message }));
  delete main.dataset.route;
  showPanel();
}

function setConnection(state) {
  if (connection.textContent !== state) connection.textContent = connection.dataset.state = state;
}

// A browser allows a host only six connections, so a tab that is hidden gives its stream up.
async function listen() {
  if (listening || document.hidden || !token.get()) return;
  listening = new AbortController();
  const concerns = ({ run_id, type }) => !view()?.dataset.run || view().dataset.run === run_id || type.startsWith("inbox.");
  await followEvents({
    signal: listening.signal,
    onOpen: () => (setConnection("live"), loadSoon()),
    onEvent: (event) => concerns(event) && loadSoon(),
  }).catch(() => {}); // the next tick fetches the view, which tells why
  listening = null;
}

// Clocks go on and processes die without any event.
function tick() {
  if (document.hidden) return listening?.abort();
  if (!token.get()) return;
  if (!listening || !view()?.hasAttribute("data-settled")) loadSoon();
  listen();
}

function navigate() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    token.set(given);
    history.replaceState(null, "", location.pathname);
  }
  signIn.hidden = Boolean(token.get());
  nav.hidden = !signIn.hidden;
  if (nav.hidden) return signIn.token.focus();
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = `#/${route()}`.startsWith(link.hash) ? "page" : null;
  load();
  listen();
}

function signOut(reason) {
  token.forget();
  loading?.abort();
  listening?.abort();
  main.replaceChildren();
  delete main.dataset.route;
  showPanel();
  Object.assign(signIn.querySelector(".notice"), { textContent: reason, hidden: !reason });
  navigate();
}

function say(message, style) {
  Object.assign(toast, { textContent: message, className: style });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (toast.textContent = ""), style === "red" ? 10000 : 3000);
}

async function act(button) {
  const { post: path, body: fixed, confirm: question, done } = button.dataset;
  const fields = button.closest("fieldset");
  const [answer, note, then] = ["[name=answer]", "[name=note]", "[data-then]:checked"].map((each) => fields?.querySelector(each));
  if (question && !confirm(question)) return;
  if (answer && !fixed && !answer.reportValidity()) return;
  const body = { ...(fixed ? JSON.parse(fixed) : { answer: answer?.value }), note: note?.value || undefined };
  try {
    await post(path, body);
    if (then) await post(then.dataset.then);
    say(done, "green");
  } catch (error) {
    say(error.message, "red");
  }
  load();
}

// The second click of a double click could land on whatever has taken the button's place.
main.addEventListener("click", ({ target, detail }) => target.matches("[data-post]") && detail < 2 && act(target));
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  token.set(signIn.token.value.trim());
  signIn.reset();
  navigate();
});
document.getElementById("sign-out").addEventListener("click", () => signOut(""));
document.addEventListener("visibilitychange", tick);
addEventListener("searching", () => {
  if (searchedView === view()) return;
  searchedView = view();
  load();
});
addEventListener("hashchange", navigate);
setInterval(tick, TICK);
navigate();
