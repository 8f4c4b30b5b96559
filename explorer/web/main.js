// Routes the URL fragment, such as #explore/17, to a view, and displays unhandled errors.

import { createElement } from "./dom.js";
import { createProgressIndicator } from "./parts/progress.js";
import { createExploreView } from "./views/explore.js";
import { createModelsView } from "./views/models.js";
import { createQueryView } from "./views/query.js";
import { createReviewView } from "./views/review.js";

const views = new Map([
  ["explore", createExploreView()],
  ["query", createQueryView()],
  ["review", createReviewView()],
  ["models", createModelsView()],
]);
const alertElement = document.getElementById("alert");

function handleRoute() {
  const [requestedName, argument] = location.hash.slice(1).split("/");
  const activeName = views.has(requestedName) ? requestedName : "explore";
  for (const [name, view] of views) view.element.hidden = name !== activeName;
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === `#${activeName}` ? "page" : null;
  }
  alertElement.hidden = true;
  views.get(activeName).show(argument);
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name === "AbortError") return;
  const closeButton = createElement("button", { onclick: () => (alertElement.hidden = true) }, "Close");
  alertElement.replaceChildren(createElement("pre", {}, event.reason.message), closeButton);
  alertElement.hidden = false;
});
addEventListener("hashchange", handleRoute);
document.querySelector("header").append(createProgressIndicator());
document.querySelector("main").append(...[...views.values()].map((view) => view.element));
handleRoute();
