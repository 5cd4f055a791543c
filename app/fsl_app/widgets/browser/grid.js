// Thumbnails in titled sections. A click picks one, and a drag picks all that it touches.
// Tab enters and leaves a grid in one step each, and the arrow keys move within it.

const columns = count => `repeat(${count}, minmax(0, 1fr))`

function shareBar(parent, share, colour) {
  const filled = `linear-gradient(to right, ${colour} ${100 * share}%, #8882 0)`
  element("span", "share", parent).style.cssText = `flex: 0 0 40%; height: 6px; margin: auto 0 auto auto; border-radius: 3px; background: ${filled}`
}

class Grid {
  constructor(root, send) {
    Object.assign(this, {root, send})
    root.classList.add("grid")
    this.body = element("div", "body", root)
    this.band = element("div", "band", root)
    root.onpointerdown = event => this.press(event)
    root.onpointermove = () => (this.usesMouse = true)
    this.listening = new AbortController()
    window.addEventListener("keydown", event => this.key(event), this.listening)
  }

  get tiles() {
    return [...this.body.querySelectorAll(".tile")]
  }

  get focused() {
    return this.tiles.find(tile => tile.matches(":focus"))
  }

  // Makes one tile the grid's only stop for the Tab key.
  setTabStop(entry) {
    for (const button of this.body.querySelectorAll("button")) button.tabIndex = entry?.parentNode.contains(button) ? 0 : -1
  }

  moveTo(tile) {
    if (!tile) return
    this.setTabStop(tile)
    tile.focus()
  }

  key(event) {
    if (!this.root.isConnected) return this.listening.abort()
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea")) return
    const {tiles, focused} = this, place = tiles.indexOf(focused)
    if (event.key === "Tab" || event.key.startsWith("Arrow")) this.usesMouse = false
    const name = this.data.keys[Number(event.key) - 1]
    const target = (this.usesMouse && this.body.querySelector(".tile:hover")) || focused
    if (name !== undefined && target && !event.repeat) {
      this.send({action: "key", name, rows: [Number(target.dataset.row)]})
      if (!(this.usesMouse && target.matches(":hover"))) this.moveTo(tiles[place + 1])
    } else if (focused && event.key.startsWith("Arrow")) {
      const width = getComputedStyle(focused.closest(".tiles")).gridTemplateColumns.split(" ").length
      this.moveTo(tiles[place + {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width}[event.key]])
      event.preventDefault()
    }
  }

  update(data) {
    const shown = JSON.stringify({...data, seen: 0})
    if (shown === this.shown) return
    Object.assign(this, {shown, data})
    const scrolled = this.body.scrollTop, place = this.tiles.indexOf(this.focused)
    this.body.replaceChildren()
    this.body.style.maxHeight = data.height ? `${data.height}px` : ""
    this.root.style.setProperty("--tile", `${data.size}px`)
    const [sectionsAcross, tilesAcross] = data.across ?? []
    if (data.across) Object.assign(this.body.style, {display: "grid", gap: "10px 28px", gridTemplateColumns: columns(sectionsAcross)})
    for (const section of data.sections) {
      const block = element("section", "", this.body)
      if (section.title) {
        const heading = element("div", "heading", block)
        if (section.style) classChip(heading, section.title, ...section.style)
        else element("span", "", heading, section.title)
        element("span", "note", heading, section.note)
        if (data.across) heading.style.marginTop = 0
        if (section.share !== null) shareBar(heading, section.share, section.style[0])
        if (section.on_map) element("button", "link", heading, "On the map").onclick = () => this.send({action: "map", name: section.title})
      }
      const tiles = element("div", "tiles", block)
      if (data.across) tiles.style.gridTemplateColumns = columns(tilesAcross)
      for (const tile of section.tiles) this.add(tiles, tile)
    }
    this.setTabStop(this.tiles[Math.max(place, 0)] ?? this.tiles[0])
    this.tiles[place]?.focus({preventScroll: true})
    this.body.scrollTop = scrolled
  }

  add(parent, {row, id, caption, style, badge, marked, note, guess, passes}) {
    const cell = element("div", "cell", parent)
    const tile = element("button", marked ? "tile marked" : "tile", cell)
    Object.assign(tile, {title: `${id}\n${note}`.trim(), onclick: () => this.dragged || this.send({action: "pick", rows: [row]})})
    tile.dataset.row = row
    if (style) tile.style.borderBottomColor = style[0]
    thumbnail(tile, this.data, row, id)
    if (passes !== null) {
      const verdict = element("span", "badge", tile, `${passes ? "✓" : "✗"} ${badge}`)
      verdict.style.background = passes ? this.data.good : this.data.bad
    } else if (badge) element("span", "badge", tile, badge)
    if (guess) element("span", "badge guess", tile, this.data.size < 64 ? "?" : "guess").title = "Its label is a model's guess"
    if (caption) {
      const line = Object.assign(element("span", "caption", tile, caption), {title: caption})
      if (style && caption.trim()) line.prepend(Object.assign(element("span", "glyph", null, `${GLYPHS[style[1]]} `), {style: `color: ${style[0]}`}))
    }
    if (this.data.details) {
      const more = element("button", "more", cell, "⤢")
      Object.assign(more, {title: "Details", ariaLabel: `Details of ${id}`, onclick: () => this.send({action: "details", rows: [row]})})
    }
  }

  press(start) {
    this.dragged = false
    if (start.button || !this.data.drag || start.pointerType === "touch") return
    const touched = new Set(), listening = new AbortController()
    window.addEventListener("pointermove", event => {
      if (!this.dragged && Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) < 8) return
      this.dragged = true
      const [left, right] = [start.clientX, event.clientX].sort((a, b) => a - b)
      const [top, bottom] = [start.clientY, event.clientY].sort((a, b) => a - b)
      const origin = this.root.getBoundingClientRect(), visible = this.body.getBoundingClientRect()
      this.band.style.cssText = `display: block; left: ${left - origin.left}px; top: ${top - origin.top}px; width: ${right - left}px; height: ${bottom - top}px`
      for (const tile of this.body.querySelectorAll(".tile")) {
        const box = tile.getBoundingClientRect()
        const hit = box.right > left && box.left < right && box.bottom > Math.max(top, visible.top) && box.top < Math.min(bottom, visible.bottom)
        tile.classList.toggle("touched", hit)
        touched[hit ? "add" : "delete"](Number(tile.dataset.row))
      }
    }, listening)
    window.addEventListener("pointerup", () => {
      listening.abort()
      this.band.style.cssText = ""
      for (const tile of this.body.querySelectorAll(".touched")) tile.classList.remove("touched")
      if (touched.size) this.send({action: "pick", rows: [...touched]})
      setTimeout(() => (this.dragged = false))
    }, listening)
  }
}

export default mountable(Grid)
