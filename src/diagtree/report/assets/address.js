// The place in the report: in the address for links, and in the history for Back and Reload.

// A frame, such as MLflow's, shows no address, and its history is that of the page around it.
const hasAddress = window === window.top;
const links = [...document.querySelectorAll("nav a, a.link")];
const sectionOf = (link) => link.getAttribute("href").slice(1).split("?")[0];
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const lost = element(
  "p",
  "notice lost",
  "This report lacks what the link names. It may hold only a sample, or be of another run.",
);
let lastGesture;

/** `#section?name=value&…`, with what that section shows now. */
function addressOf(section) {
  const set = byId(section).querySelector(".set-menu") && views.get("set").where();
  const named = Object.entries({ ...set, ...views.get(section)?.where() });
  const query = String(new URLSearchParams(named.filter(([, value]) => known(value))));
  return query ? `#${section}?${query}` : `#${section}`;
}

function updateLinks() {
  for (const link of links) link.href = addressOf(sectionOf(link));
}

/** The address names one section. The history's entry has the places of them all. */
function record(address, isNew) {
  const places = [...views].map(([name, view]) => [name, view.where()]);
  const moved = address !== location.hash || !same(places, history.state);
  try {
    history[isNew && moved ? "pushState" : "replaceState"](places, "", address);
  } catch {
    // A browser may refuse, as Safari does after many quick calls. The page works without.
  }
}

/** Call it after the reader has moved. A run of one `gesture`, such as typing, is one step back. */
function remember(section, gesture) {
  if (!hasAddress) return;
  lost.remove();
  updateLinks();
  record(addressOf(section), !gesture || gesture !== lastGesture);
  lastGesture = gesture;
}

function goTo(section) {
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  section.scrollIntoView();
}

/** Says whether the report holds what the address names. */
function followAddress(section, query) {
  if (!section) return !query;
  const [place, view] = [Object.fromEntries(new URLSearchParams(query)), views.get(section.id)];
  const found = !query || (views.get("set").open(place) && (view?.open(place) ?? !place.case));
  const show = () => {
    goTo(section);
    const named = section.querySelector("#reading, .node[aria-current=true]");
    if (query && found) named?.scrollIntoView({ block: "nearest" });
  };
  // The plots have no height until they have loaded.
  if (document.readyState === "complete") show();
  else addEventListener("load", show);
  return found;
}

/** At an entry that it has been to before, the browser itself restores the scrolling. */
function restore(places) {
  const found = places.map(([name, place]) => {
    const view = views.get(name);
    return view && (same(view.where(), place) || view.open(place));
  });
  return found.every(Boolean);
}

function arrive() {
  const [, name, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const sections = [...document.querySelectorAll("section")];
  const section = sections.find(({ id }) => id === name);
  lost.remove();
  lastGesture = undefined;
  // The report may have been written again since the entry was made. Then only the address counts.
  const found = (history.state && restore(history.state)) || followAddress(section, query);
  if (found) record(location.hash || undefined, false);
  else (section ?? sections[0]).firstElementChild.after(lost);
  updateLinks();
}

// In a frame, a link to a fragment would load the page around it.
for (const link of links) {
  link.hidden = !hasAddress && link.matches(".link");
  link.addEventListener("click", (event) => {
    if (hasAddress && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    remember(sectionOf(link));
    goTo(byId(sectionOf(link)));
  });
}

if (hasAddress) {
  addEventListener("popstate", arrive);
  arrive();
}
