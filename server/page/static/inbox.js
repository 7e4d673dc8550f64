// The views of the requests that wait: all of them, or the one that a notification links to.

import { get, list, path } from "./api.js";
import { Approval } from "./approval.js";
import { fill, h, toast } from "./dom.js";

// Cards keep their places, decided or not, so that another never slides under the pointer.
export function inboxView(me) {
  const cards = new Map();
  const groups = new Map();
  const stack = h("div.stack");
  const empty = h("div.empty", { hidden: true }, h("h2", "Nothing is waiting"), h("p", "Calls that need approval come here."));
  const more = h("button", { hidden: true, onclick: () => refresh(++pages).catch(toast) }, "Show more");
  let pages = 1;

  /**
   * Adds a card beside those that come from the same reply.
   * @param {{session: string, group: string}} request
   * @param {HTMLElement} card
   */
  function addToGroup({ session, group }, card) {
    const key = `${session} ${group}`;
    if (!groups.has(key)) groups.set(key, stack.appendChild(h("section.stack.group", h("p.quiet"))));
    const section = groups.get(key);
    section.append(card);
    const cardCount = section.children.length - 1;
    if (cardCount > 1) section.firstChild.textContent = `These ${cardCount} requests belong to one step, and execute in this order.`;
  }

  async function refresh() {
    const listed = await list("approvals", pages);
    const gone = new Set(cards.values());
    for (const request of listed.items) {
      const key = `${request.session}/${request.place} ${request.time}`;
      if (!cards.has(key)) {
        cards.set(key, new Approval(request, me, { linked: true }));
        addToGroup(request, cards.get(key).element);
      }
      cards.get(key).show(request);
      gone.delete(cards.get(key));
    }
    empty.hidden = cards.size > 0;
    more.hidden = !listed.more;
    for (const card of gone) if (!card.finished) await card.refresh();
  }

  return { title: "Inbox", element: h("div.scroll", h("div.column", empty, stack, more)), refresh };
}

export function approvalView(me, sessionAndPlace) {
  const column = h("div.column");
  let card;
  get(path("approvals", sessionAndPlace)).then(
    (request) => fill(column, (card = new Approval(request, me, { linked: true })).element),
    (error) => fill(column, h("div.empty", h("h2", "This request cannot be shown"), h("p", error.message))),
  );
  return { title: "Request for approval", element: h("div.scroll", column), refresh: () => card && !card.finished && card.refresh() };
}
