// The map: one or two panes on one layout and one zoom, with hover, click, box and lasso.

const TOOLS = {Lasso: "Drag around points", Box: "Drag a box", Pan: "Drag to move; so does the right button"}
const BAR = 30 // pixels that the title and the tools cover
const HOME = {x: 0, y: 0, zoom: 1}

// Point in polygon, by the even-odd rule.
function inside(polygon, x, y) {
  let crossings = false
  for (let i = 0, j = polygon.length - 1; i < polygon.length; j = i++) {
    const a = polygon[i], b = polygon[j]
    if (a[1] > y !== b[1] > y && x < a[0] + ((b[0] - a[0]) * (y - a[1])) / (b[1] - a[1])) crossings = !crossings
  }
  return crossings
}

class Pane {
  constructor(map) {
    this.map = map
    this.root = element("div", "pane", map.row)
    this.stage = element("div", "stage", this.root)
    this.canvas = element("canvas", "", this.stage)
    this.overlay = element("canvas", "overlay", this.stage)
    this.title = element("div", "title", this.stage)
    this.legend = element("div", "legend", this.root)
    this.points = new Points(this.canvas)
    if (!this.points.gl) element("p", "no-webgl", this.stage, "The map needs WebGL, which is off in this browser.")
    Object.assign(this.overlay, {
      onpointerdown: event => this.press(event),
      onpointermove: event => this.move(event),
      onpointerup: event => this.release(event),
      onpointerleave: () => map.hover(-1),
      oncontextmenu: event => event.preventDefault(),
    })
    this.overlay.addEventListener("wheel", event => this.wheel(event), {passive: false})
  }

  show(pane, codes, filters) {
    Object.assign(this, {codes, classes: pane.classes})
    this.title.textContent = pane.title
    this.stage.style.height = `${this.map.data.height}px`
    this.points.load(this.map.positions, codes, pane.classes, this.map.marks)
    const scrolled = this.legend.scrollTop, only = filters ? this.map.data.only : []
    this.legend.replaceChildren()
    for (const {name, colour, shape, count} of pane.classes.filter(c => c.count).slice(0, 500)) {
      const entry = element(filters ? "button" : "span", only.length && !only.includes(name) ? "off" : "", this.legend)
      classChip(entry, name || "unlabelled", colour, shape)
      entry.title = `${count} images`
      if (filters) entry.onclick = () => this.map.send({action: "filter", name})
    }
    this.legend.scrollTop = scrolled
  }

  // Pixels for each unit of the layout. The layout spans at most ±1, and fills the pane at zoom 1.
  get scale() {
    const [across, up] = this.map.extent
    return 0.47 * this.map.view.zoom * Math.min(this.stage.clientWidth / across, (this.stage.clientHeight - BAR) / up)
  }

  toScreen(point) {
    const {positions, view} = this.map, scale = this.scale
    return [
      this.stage.clientWidth / 2 + (positions[2 * point] - view.x) * scale,
      (this.stage.clientHeight + BAR) / 2 - (positions[2 * point + 1] - view.y) * scale,
    ]
  }

  toLayout([x, y]) {
    const {view} = this.map
    return [view.x + (x - this.stage.clientWidth / 2) / this.scale, view.y - (y - (this.stage.clientHeight + BAR) / 2) / this.scale]
  }

  draw() {
    const {clientWidth: width, clientHeight: height} = this.stage, {view, marks} = this.map
    if (!width || !marks) return
    for (const canvas of [this.canvas, this.overlay]) {
      const size = {width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio)}
      if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size)
    }
    const ink = getComputedStyle(this.stage).color.match(/[\d.]+/g).slice(0, 3).map(value => value / 255)
    const size = Math.min(Math.max((60 / marks.length ** 0.3) * view.zoom ** 0.35, 2.5), 14) * devicePixelRatio
    this.points.draw([view.x, view.y + BAR / 2 / this.scale, (2 * this.scale) / width, (2 * this.scale) / height], size, ink)
    this.annotate()
  }

  annotate() {
    const context = this.overlay.getContext("2d")
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0)
    context.clearRect(0, 0, this.overlay.width, this.overlay.height)
    Object.assign(context, {strokeStyle: getComputedStyle(this.stage).color, fillStyle: "rgba(86, 180, 233, 0.15)", lineWidth: 2})
    for (const [point, radius] of [[this.map.focus, 12], [this.map.hovered, 7]]) {
      if (point < 0) continue
      context.beginPath()
      context.arc(...this.toScreen(point), radius, 0, 2 * Math.PI)
      context.stroke()
    }
    if (this.drag?.moved && this.drag.tool !== "Pan") {
      context.beginPath()
      this.outline().forEach(corner => context.lineTo(...corner))
      context.closePath()
      context.lineWidth = 1
      context.fill()
      context.stroke()
    }
  }

  outline() {
    const {path, tool} = this.drag, [x0, y0] = path[0], [x1, y1] = path.at(-1)
    return tool === "Box" ? [[x0, y0], [x1, y0], [x1, y1], [x0, y1]] : path
  }

  nearest(at) {
    const {positions, marks} = this.map, [x, y] = this.toLayout(at)
    let best = -1, least = (12 / this.scale) ** 2
    for (let point = 0; point < marks.length; point++) {
      const squared = (positions[2 * point] - x) ** 2 + (positions[2 * point + 1] - y) ** 2
      if (squared < least && marks[point] !== HIDDEN) [best, least] = [point, squared]
    }
    return best
  }

  press(event) {
    if (!this.map.marks) return
    this.overlay.setPointerCapture(event.pointerId)
    this.drag = {tool: event.button ? "Pan" : this.map.tool, path: [[event.offsetX, event.offsetY]], moved: false}
  }

  move(event) {
    if (!this.map.marks) return
    const at = [event.offsetX, event.offsetY], drag = this.drag
    if (!drag) return this.map.hover(this.nearest(at), event)
    const [x, y] = drag.path.at(-1)
    if (Math.hypot(at[0] - x, at[1] - y) < (drag.moved ? 2 : 5)) return
    drag.moved = true
    drag.path.push(at)
    this.map.hover(-1)
    if (drag.tool !== "Pan") return this.annotate()
    const {view} = this.map
    this.map.setView({...view, x: view.x - (at[0] - x) / this.scale, y: view.y + (at[1] - y) / this.scale})
  }

  release(event) {
    if (!this.drag) return
    const {positions, marks, rows} = this.map, {moved, tool, path} = this.drag
    let points = null
    if (!moved && !event.button) points = [this.nearest(path[0])].filter(point => point >= 0)
    if (moved && tool !== "Pan") {
      const polygon = this.outline().map(corner => this.toLayout(corner))
      points = [...marks.keys()].filter(p => marks[p] !== HIDDEN && inside(polygon, positions[2 * p], positions[2 * p + 1]))
    }
    this.drag = null
    this.annotate()
    if (points) this.map.send({action: "pick", rows: points.map(point => rows[point]), add: event.shiftKey})
  }

  wheel(event) {
    if (!this.map.marks) return
    event.preventDefault()
    const {view} = this.map, [x, y] = this.toLayout([event.offsetX, event.offsetY])
    const zoom = Math.min(Math.max(view.zoom * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), 0.5), 2000)
    this.map.setView({x: x + ((view.x - x) * view.zoom) / zoom, y: y + ((view.y - y) * view.zoom) / zoom, zoom})
  }
}

class EmbeddingMap {
  constructor(root, send) {
    Object.assign(this, {root, send, panes: [], tool: "Lasso", hovered: -1, focus: -1, view: HOME})
    root.classList.add("map")
    this.row = element("div", "panes", root)
    const tools = element("div", "tools", root)
    for (const [name, title] of Object.entries(TOOLS)) {
      const button = element("button", name === this.tool ? "on" : "", tools, name)
      Object.assign(button, {title, onclick: () => {
        this.tool = name
        for (const other of tools.children) other.classList.toggle("on", other === button)
      }})
    }
    element("button", "", tools, "Fit").onclick = () => this.setView(HOME)
    this.tip = element("div", "tip", root)
    this.resizes = new ResizeObserver(() => this.redraw())
    this.resizes.observe(root)
  }

  async update(data) {
    this.latest = data
    const load = async (url, Type) => new Type(await (await fetch(url)).arrayBuffer())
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
    Object.assign(this, {data, positions, rows, marks, focus: rows.indexOf(data.focus)})
    while (this.panes.length < codes.length) this.panes.push(new Pane(this))
    for (const pane of this.panes.splice(codes.length)) {
      pane.points.close()
      pane.root.remove()
    }
    this.panes.forEach((pane, number) => pane.show(data.panes[number], codes[number], number === 0))
    this.root.map = this
    this.redraw()
  }

  setView(view) {
    this.view = view
    sessionStorage.setItem(this.data.positions, JSON.stringify(view))
    this.hover(-1)
    this.redraw()
  }

  redraw() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null
      this.panes.forEach(pane => pane.draw())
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
    if (this.data.pictures) thumbnail(this.tip, this.data, this.rows[point], "")
    const name = element("div", "id", this.tip)
    fetch(`${this.data.images}/${this.rows[point]}/id`)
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
