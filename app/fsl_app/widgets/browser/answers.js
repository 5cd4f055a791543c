// One row for each query and one column for each method.

class Answers {
  constructor(root, send) {
    Object.assign(this, {root, send})
    root.classList.add("answers")
  }

  update(data) {
    const table = element("table")
    const head = element("tr", "", element("thead", "", table))
    for (const title of ["query", "class", ...data.methods]) element("th", "", head, title).title = title
    const body = element("tbody", "", table)
    for (const {row, id, truth, predictions} of data.queries) {
      const line = element("tr", row === data.chosen ? "chosen" : "", body)
      line.onclick = () => this.send({action: "pick", rows: [row]})
      thumbnail(element("button", "", element("td", "", line)), data, row, id).title = id
      for (const [column, way] of [truth, ...predictions].entries()) {
        const wrong = column > 0 && truth >= 0 && way !== truth
        const cell = element("td", wrong ? "wrong" : "", line, way < 0 ? "unknown" : undefined)
        if (way < 0) continue
        classChip(cell, ...data.classes[way])
        cell.title = wrong ? `Wrong: ${data.classes[way][0]}` : data.classes[way][0]
      }
    }
    this.root.replaceChildren(table)
  }
}

export default mountable(Answers)
