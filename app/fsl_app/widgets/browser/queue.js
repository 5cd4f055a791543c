// A review queue: one large image with its classes, and the next ones below. It has the grid's tiles, keys and events.
// An answered image leaves at once, before Python has seen the answer, so a quick key never meets the same image twice.

const SHOWN_NEXT = 10

class Queue {
  constructor(root, send) {
    Object.assign(this, {root, send, answered: new Map(), skipped: [], undoing: 0, waiting: []})
    root.classList.add("queue")
    this.picture = element("a", "picture", root)
    const side = element("div", "side", root)
    this.verdict = element("div", "verdict", side)
    this.choices = element("div", "choices", side)
    const tools = element("div", "choices", side)
    this.other = Object.assign(element("input", "", tools), {placeholder: "New class, then Enter", ariaLabel: "New class"})
    this.other.onkeydown = event => this.typed(event)
    this.skip = this.button(tools, "→", "Skip", () => this.press("ArrowRight"))
    this.undo = this.button(tools, "⌫", "Undo", () => this.press("Backspace"))
    this.next = element("div", "next", side)
    this.listening = new AbortController()
    // These come before Streamlit's controls, which keep the focus after a click and would swallow Enter.
    const first = {capture: true, signal: this.listening.signal}
    window.addEventListener("keydown", event => this.key(event), first)
    window.addEventListener("pointerdown", () => (this.tabbed = false), first)
  }

  get open() {
    const tiles = this.data.sections[0].tiles.filter(tile => !this.answered.has(tile.row))
    return tiles.sort((a, b) => this.skipped.indexOf(a.row) - this.skipped.indexOf(b.row))
  }

  button(parent, key, name, action) {
    const button = element("button", "choice", parent)
    if (key) element("kbd", "", button, key)
    if (name) element("span", "", button, name)
    button.onclick = action
    return button
  }

  key(event) {
    if (!this.root.isConnected) return
    const target = event.composedPath()[0]
    if (event.altKey || target.closest?.("input, textarea") || document.querySelector("[role=dialog], .stPopoverBody")) return
    this.tabbed ||= event.key === "Tab"
    if (this.tabbed && /Enter|Arrow/.test(event.key) && target.closest?.("button, a, summary")) return
    const key = event.ctrlKey || event.metaKey ? event.key === "z" && "Backspace" : event.key
    if (!/^([1-9]|Enter|Backspace|ArrowRight)$/.test(key)) return
    event.preventDefault()
    event.stopPropagation()
    target.blur?.()
    if (!event.repeat) this.press(key)
  }

  close() {
    this.listening.abort()
  }

  typed(event) {
    event.stopPropagation()
    if (event.key !== "Enter" || event.isComposing || !this.other.value.trim()) return
    this.answer(this.other.value)
    this.other.value = ""
    this.other.blur()
  }

  // Only Python knows which image an Undo brings back, so the keys that follow it wait for that.
  press(key) {
    if (this.undoing > this.data.seen) return void this.waiting.push(key)
    const [tile] = this.open
    if (key === "Backspace") this.undoing = this.send({action: "undo"})
    else if (key === "ArrowRight" && tile) this.skipped = [...this.skipped.filter(row => row !== tile.row), tile.row]
    else this.answer(key === "Enter" ? tile?.caption : this.data.keys[Number(key) - 1])
    this.draw()
  }

  answer(name) {
    const [tile] = this.open
    if (!tile || !name || this.undoing > this.data.seen) return
    this.answered.set(tile.row, this.send({action: "key", name, rows: [tile.row]}))
    this.draw()
  }

  update(data) {
    if (data.images !== this.data?.images) Object.assign(this, {answered: new Map(), skipped: [], waiting: []})
    this.data = data
    for (const [row, number] of this.answered) if (number <= data.seen) this.answered.delete(row)
    for (const key of this.waiting.splice(0)) this.press(key)
    this.draw()
  }

  draw() {
    const {data} = this, [tile, ...next] = this.open
    this.undo.disabled = !data.can_undo && !this.answered.size
    this.skip.disabled = !next.length
    this.other.disabled = !tile
    const shown = JSON.stringify([data.images, data.keys, data.done, tile, next.slice(0, SHOWN_NEXT)])
    if (shown === this.shown) return
    this.shown = shown
    for (const part of [this.picture, this.verdict, this.choices, this.next]) part.replaceChildren()
    this.root.classList.toggle("finished", !tile)
    this.root.dataset.id = tile?.id ?? ""
    if (!tile) return void element("strong", "", this.verdict, this.answered.size ? "Saving…" : data.done)
    const picture = thumbnail(this.picture, data, tile.row, tile.id)
    if (data.pictures) {
      picture.src = `${data.images}/${tile.row}/large`
      Object.assign(this.picture, {href: picture.src, target: "_blank", title: "Open it at full size"})
      if (next.length) new Image().src = `${data.images}/${next[0].row}/large`
    }
    const said = element("div", "", this.verdict)
    element("strong", "", said, tile.caption ? `Is this ${tile.caption}?` : "Which class is this?")
    element("div", "why", this.verdict, [tile.id, tile.note].filter(Boolean).join(" · "))
    if (tile.caption) this.button(this.choices, "Enter", "Yes", () => this.press("Enter")).classList.add("yes")
    data.keys.forEach((name, place) => {
      classChip(this.button(this.choices, place < 9 ? place + 1 : "", "", () => this.answer(name)), name, ...data.styles[place])
    })
    for (const {row, id} of next.slice(0, SHOWN_NEXT)) thumbnail(this.next, data, row, id)
  }
}

export default mountable(Queue)
