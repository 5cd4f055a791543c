// One row for each query and one column for each method. The chosen query has its reason below it.

class Answers {
  constructor(root, send) {
    Object.assign(this, {root, send})
    root.classList.add("answers")
  }

  update(data) {
    const shown = JSON.stringify({...data, seen: 0})
    if (shown === this.shown) return
    this.shown = shown
    const table = element("table")
    const head = element("tr", "", element("thead", "", table))
    Object.assign(element("th", "", head, "Query"), {colSpan: 2})
    for (const title of data.methods) element("th", "", head, title).title = title
    const body = element("tbody", "", table)
    for (const query of data.queries) this.add(body, query, data)
    if (!data.queries.length) element("td", "", element("tr", "", body), "There are none.").colSpan = 2
    const scrolled = this.root.scrollTop
    this.root.replaceChildren(table)
    this.root.scrollTop = scrolled
    const chosen = data.queries.find(query => query.why)?.row
    if (chosen !== undefined && chosen !== this.chosen) this.reveal()
    this.chosen = chosen
  }

  add(body, {row, id, truth, predictions, why}, data) {
    const line = element("tr", why ? "query chosen" : "query", body)
    line.onclick = () => this.send({action: "pick", rows: [row]})
    thumbnail(element("button", "", element("td", "picture", line)), data, row, id).title = id
    const known = element("td", "", line, truth < 0 ? "unknown" : undefined)
    if (truth >= 0) classChip(known, ...data.classes[truth]).title = data.classes[truth][0]
    for (const way of predictions) {
      const name = data.classes[way][0], wrong = truth >= 0 && way !== truth
      const cell = way === truth ? element("td", "right", line, "✓") : element("td", wrong ? "wrong" : "", line)
      if (way !== truth) classChip(cell, ...data.classes[way])
      cell.title = wrong ? `Wrong: ${name}` : name
    }
    if (!why) return
    const reason = element("td", "", element("tr", "why", body), `${why} Lines on the map lead to the support that decided it.`)
    reason.colSpan = 2 + predictions.length
  }

  // Scrolls the table, and not the page, until the chosen query and its reason are in view.
  reveal() {
    const [head, line, reason] = ["thead", ".chosen", ".why"].map(part => this.root.querySelector(part))
    const least = reason.offsetTop + reason.offsetHeight - this.root.clientHeight
    this.root.scrollTop = Math.min(Math.max(this.root.scrollTop, least), line.offsetTop - head.offsetHeight)
  }
}

export default mountable(Answers)
