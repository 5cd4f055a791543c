// The map: one or two panes on one layout and one zoom, with its tools and the tip for the point under the pointer.

const TOOLS = {Lasso: "Drag around points", Box: "Drag a box", Pan: "Drag to move; so does the right button"}
const HOME = {x: 0, y: 0, zoom: 1}

class EmbeddingMap {
  constructor(root, send) {
    Object.assign(this, {root, send, panes: [], tool: "Lasso", hovered: -1, focus: -1, clicked: [], view: HOME, arrays: new Map()})
    this.pictures = new Pictures(() => this.redraw({points: false}))
    root.classList.add("map")
    this.row = element("div", "panes", root)
    const tools = element("div", "tools", root), modes = []
    for (const [name, title] of Object.entries(TOOLS)) {
      const button = element("button", name === this.tool ? "on" : "", tools, name)
      Object.assign(button, {title, onclick: () => {
        this.tool = name
        for (const other of modes) other.classList.toggle("on", other === button)
      }})
      modes.push(button)
    }
    this.imagesButton = element("button", "", tools, "Images")
    Object.assign(this.imagesButton, {title: "Show images at any zoom. Zooming in shows them too", onclick: () => {
      this.pictures.always = this.imagesButton.classList.toggle("on")
      this.redraw()
    }})
    element("button", "", tools, "Fit").onclick = () => this.setView(HOME)
    this.tip = element("div", "tip", root)
    this.resizes = new ResizeObserver(() => this.redraw())
    this.resizes.observe(root)
  }

  async update(data) {
    this.latest = data
    const arrays = new Map()
    const load = async (url, Type) => {
      const key = `${Type.name} ${url}`
      arrays.set(key, this.arrays.get(key) ?? new Type(await (await fetch(url)).arrayBuffer()))
      return arrays.get(key)
    }
    const [positions, rows, marks, ...codes] = await Promise.all([
      load(data.positions, Float32Array), load(data.rows, Int32Array), load(data.marks, Uint8Array),
      ...data.panes.map(pane => load(pane.codes, Int32Array)),
    ])
    if (this.latest !== data) return
    if (this.data?.positions !== data.positions) {
      this.hover(-1)
      this.view = JSON.parse(sessionStorage.getItem(data.positions)) ?? HOME
      this.extent = [0.01, 0.01]
      positions.forEach((value, at) => (this.extent[at % 2] = Math.max(this.extent[at % 2], Math.abs(value))))
    }
    if (marks !== this.marks || positions !== this.positions) this.pictures.order(marks, positions)
    const clicked = this.clicked.filter(({number}) => number > data.seen)
    Object.assign(this, {data, arrays, positions, rows, marks, focus: rows.indexOf(data.focus), clicked})
    this.links = data.links.map(pair => pair.map(row => rows.indexOf(row))).filter(pair => !pair.includes(-1))
    this.imagesButton.hidden = !data.pictures
    while (this.panes.length < codes.length) this.panes.push(new Pane(this))
    for (const pane of this.panes.splice(codes.length)) {
      pane.points.close()
      pane.root.remove()
    }
    this.panes.forEach((pane, number) => pane.show(data.panes[number], codes[number], number === 0))
    this.root.map = this
    this.redraw()
  }

  // The data that a point belongs to, and its row there.
  sourceOf(point) {
    const {overlay} = this.data, row = this.rows[point]
    return overlay && row >= overlay.start ? [overlay, row - overlay.start] : [this.data, row]
  }

  setView(view) {
    this.view = view
    sessionStorage.setItem(this.data.positions, JSON.stringify(view))
    this.hover(-1)
    this.redraw()
  }

  // An image that arrives changes none of the points, which are the dear part where WebGL is emulated.
  redraw({points = true} = {}) {
    this.pointsMoved ||= points
    this.frame ??= requestAnimationFrame(() => {
      this.pictures.wanted = []
      this.panes.forEach(pane => pane.draw(this.pointsMoved))
      Object.assign(this, {frame: null, pointsMoved: false})
      this.pictures.fetchWanted()
    })
  }

  hover(point, event) {
    if (point >= 0) {
      const box = this.root.getBoundingClientRect(), x = event.clientX - box.left, y = event.clientY - box.top
      this.tip.style.left = `${x + 190 > box.width ? x - 180 : x + 16}px`
      this.tip.style.top = `${Math.max(Math.min(y + 12, box.height - 230), 0)}px`
    }
    if (point === this.hovered) return
    this.hovered = point
    this.tip.replaceChildren()
    this.panes.forEach(each => each.annotate())
    if (point < 0) return
    const [source, row] = this.sourceOf(point)
    if (source.pictures) thumbnail(this.tip, source, row, "")
    const name = element("div", "id", this.tip)
    fetch(`${source.images}/${row}/id`)
      .then(async reply => (name.textContent = await reply.json()))
      .catch(() => name.remove()) // the server is restarting
    for (const {classes, codes} of this.panes) {
      const style = classes[codes[point]]
      if (style.name) classChip(element("div", "", this.tip), style.name, style.colour, style.shape)
    }
  }

  close() {
    this.resizes.disconnect()
    this.panes.forEach(pane => pane.points.close())
  }
}

export default mountable(EmbeddingMap)
