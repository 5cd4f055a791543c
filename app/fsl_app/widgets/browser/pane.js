// One pane of the map: its points, images, names and lines, and the pointer's work on them.

const BAR = 30 // pixels that the title and the tools cover
const NAME_FONT = 13 // pixels
const NAME_OFFSETS = [-19, 19, -30, 30, -42, 42, -56, 56] // pixels from its point, in the order that they are tried

// Point in polygon, by the even-odd rule.
function inside(polygon, x, y) {
  let crossings = false
  for (let i = 0, j = polygon.length - 1; i < polygon.length; j = i++) {
    const a = polygon[i], b = polygon[j]
    if (a[1] > y !== b[1] > y && x < a[0] + ((b[0] - a[0]) * (y - a[1])) / (b[1] - a[1])) crossings = !crossings
  }
  return crossings
}

// A canvas's context, emptied, in CSS pixels.
function cleared(canvas) {
  const context = canvas.getContext("2d")
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0)
  context.clearRect(0, 0, canvas.width, canvas.height)
  return context
}

class Pane {
  constructor(map) {
    Object.assign(this, {map, tiles: []})
    this.root = element("div", "pane", map.row)
    this.stage = element("div", "stage", this.root)
    this.canvas = element("canvas", "", this.stage)
    this.sheet = element("canvas", "", this.stage)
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
    Object.assign(this, {codes, classes: pane.classes, names: pane.names})
    this.title.textContent = pane.title
    this.stage.style.height = this.map.data.height
    this.points.load(this.map.positions, codes, pane.classes, this.map.marks)
    const scrolled = this.legend.scrollTop, only = filters ? this.map.data.only : []
    this.legend.replaceChildren()
    for (const {name, text, colour, shape, count} of pane.classes.filter(c => c.count).slice(0, 500)) {
      const entry = element(filters ? "button" : "span", only.length && !only.includes(name) ? "off" : "", this.legend)
      classChip(entry, text, colour, shape)
      element("span", "count", entry, count.toLocaleString("en"))
      if (filters) entry.title = this.map.data.legend_filters ? "Click to show only this class, or to add it" : "Click to select these"
      if (filters) entry.onclick = event => this.map.send({action: "filter", name, add: event.shiftKey})
    }
    this.legend.scrollTop = scrolled
  }

  // Pixels for each unit of the layout. The layout spans at most ±1, and fills the pane at zoom 1.
  get scale() {
    const [across, up] = this.map.extent
    return 0.47 * this.map.view.zoom * Math.min(this.stage.clientWidth / across, (this.stage.clientHeight - BAR) / up)
  }

  toScreen(point) {
    return this.placeOf(this.map.positions[2 * point], this.map.positions[2 * point + 1])
  }

  placeOf(x, y) {
    const {view} = this.map, scale = this.scale
    return [this.stage.clientWidth / 2 + (x - view.x) * scale, (this.stage.clientHeight + BAR) / 2 - (y - view.y) * scale]
  }

  toLayout([x, y]) {
    const {view} = this.map
    return [view.x + (x - this.stage.clientWidth / 2) / this.scale, view.y - (y - (this.stage.clientHeight + BAR) / 2) / this.scale]
  }

  draw(withPoints) {
    const {clientWidth: width, clientHeight: height} = this.stage, {view, marks} = this.map
    if (!width || !marks) return
    for (const canvas of [this.canvas, this.sheet, this.overlay]) {
      const size = {width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio)}
      if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size)
    }
    if (withPoints) {
      const ink = getComputedStyle(this.stage).color.match(/[\d.]+/g).slice(0, 3).map(value => value / 255)
      const size = Math.min(Math.max((60 / marks.length ** 0.3) * view.zoom ** 0.35, 2.5), 14) * devicePixelRatio
      this.points.draw([view.x, view.y + BAR / 2 / this.scale, (2 * this.scale) / width, (2 * this.scale) / height], size, ink)
      this.tiles = this.map.pictures.placed(this.map, this.toLayout([0, height]), this.toLayout([width, 0]), this.scale)
    }
    const context = cleared(this.sheet), toScreen = point => this.toScreen(point)
    this.drawLinks(context)
    this.map.pictures.draw(context, this.tiles, toScreen, point => this.classes[this.codes[point]].colour, this.map)
    if (!this.map.links.length) this.drawNames(context)
    this.annotate()
  }

  drawLinks(context) {
    context.lineWidth = 2
    for (const [from, to] of this.map.links) {
      context.strokeStyle = this.classes[this.codes[to]].colour
      context.beginPath()
      context.moveTo(...this.toScreen(from))
      context.lineTo(...this.toScreen(to))
      context.stroke()
    }
  }

  // Each cluster's name, at the nearest place above or below its point where it covers no image and no earlier name.
  drawNames(context) {
    const style = getComputedStyle(this.stage), {clientWidth: width, clientHeight: height} = this.stage
    const taken = [...this.tiles].map(point => [...this.toScreen(point), TILE / 2, TILE / 2]), tall = NAME_FONT / 2 + 4
    Object.assign(context, {font: `600 ${NAME_FONT}px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle"})
    for (const [code, ...place] of this.names) {
      const {text: whole, colour} = this.classes[code], text = whole.length > 24 ? `${whole.slice(0, 23)}…` : whole
      const [centre, middle] = this.placeOf(...place), half = context.measureText(text).width / 2 + 6
      if (centre < 0 || centre > width || middle < 0 || middle > height) continue
      const x = Math.min(Math.max(centre, half + 1), width - half - 1)
      const isFree = y => y > BAR && y < height - tall && !taken.some(
        ([otherX, otherY, reachX, reachY]) => Math.abs(x - otherX) < half + reachX && Math.abs(y - otherY) < tall + reachY)
      const y = NAME_OFFSETS.map(offset => middle + offset).find(isFree)
      if (y === undefined) continue
      taken.push([x, y, half, tall])
      context.beginPath()
      context.roundRect(x - half, y - NAME_FONT / 2 - 3, 2 * half, NAME_FONT + 6, 9)
      Object.assign(context, {fillStyle: style.backgroundColor, strokeStyle: colour, lineWidth: 1.5, globalAlpha: 0.85})
      context.fill()
      context.stroke()
      Object.assign(context, {fillStyle: style.color, globalAlpha: 1})
      context.fillText(text, x, y)
    }
  }

  annotate() {
    const context = cleared(this.overlay)
    Object.assign(context, {strokeStyle: getComputedStyle(this.stage).color, fillStyle: "rgba(86, 180, 233, 0.15)", lineWidth: 2})
    for (const [point, radius] of [[this.map.focus, 12], [this.map.hovered, 7], ...this.map.clicked.map(({point}) => [point, 9])]) {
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

  // The point whose image is under the pointer, or else the nearest within reach.
  nearest(at) {
    const under = this.tiles.find(point => this.toScreen(point).every((value, axis) => Math.abs(value - at[axis]) <= TILE / 2))
    if (under !== undefined) return under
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
    if (points?.length) {
      const number = this.map.send({action: "pick", rows: points.map(point => rows[point]), add: event.shiftKey})
      if (points.length === 1) this.map.clicked.push({point: points[0], number}) // a ring, until Python has marked it
    }
    this.annotate()
  }

  wheel(event) {
    if (!this.map.marks) return
    event.preventDefault()
    const {view} = this.map, [x, y] = this.toLayout([event.offsetX, event.offsetY])
    const zoom = Math.min(Math.max(view.zoom * Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), 0.5), 2000)
    this.map.setView({x: x + ((view.x - x) * view.zoom) / zoom, y: y + ((view.y - y) * view.zoom) / zoom, zoom})
  }
}
