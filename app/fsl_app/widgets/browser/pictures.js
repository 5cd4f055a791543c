// The images that stand for a map's points once there is room for them.

const TILE = 52 // pixels
const REACH = 12 // cells across an image, in the grid that keeps images apart
const SHOWN_BELOW = 1500 // points in view
const LEAST_ZOOM = 1.8
const MOST_KEPT = 3000, MOST_LOADING = 4

class Pictures {
  constructor(onLoad) {
    Object.assign(this, {onLoad, always: false, kept: new Map(), wanted: [], loading: 0})
  }

  // Marked points get their images first, and the others in a fixed order that does not follow their classes.
  order(marks, positions) {
    const mixed = new Int32Array(marks.length)
    for (let point = 0, state = 1; point < marks.length; point++) {
      state = (state * 48271) % 2147483647
      const other = state % (point + 1)
      mixed[point] = mixed[other]
      mixed[other] = point
    }
    const marked = mixed.filter(point => marks[point] !== PLAIN && marks[point] !== HIDDEN)
    const plain = mixed.filter(point => marks[point] === PLAIN)
    this.queue = new Int32Array(marked.length + plain.length)
    this.queue.set(marked)
    this.queue.set(plain, marked.length)
    this.places = new Float32Array(2 * this.queue.length) // in the queue's order, which each frame reads them in
    this.queue.forEach((point, turn) => {
      this.places[2 * turn] = positions[2 * point]
      this.places[2 * turn + 1] = positions[2 * point + 1]
    })
    this.faded = marked.length > 0
  }

  // The points between two corners of the layout whose images can be drawn without covering each other.
  // Each image blocks the cells around it in a fine grid, so that a point costs one look-up.
  placed({view, data}, [left, bottom], [right, top], scale) {
    if (!data.pictures || !(this.always || view.zoom >= LEAST_ZOOM)) return []
    const {queue, places} = this, perUnit = (REACH * scale) / (TILE + 2), tiles = []
    const firstColumn = Math.floor(left * perUnit) - REACH, firstRow = Math.floor(bottom * perUnit) - REACH
    const columns = Math.ceil((right - left) * perUnit) + 2 * REACH, rows = Math.ceil((top - bottom) * perUnit) + 2 * REACH
    const blocked = new Uint8Array(columns * rows)
    for (let turn = 0, inView = 0; turn < queue.length; turn++) {
      const column = Math.floor(places[2 * turn] * perUnit) - firstColumn
      const row = Math.floor(places[2 * turn + 1] * perUnit) - firstRow
      if (column < 0 || column >= columns || row < 0 || row >= rows) continue
      if (++inView > SHOWN_BELOW && !this.always) return []
      if (blocked[row * columns + column]) continue
      tiles.push(queue[turn])
      for (let near = Math.max(row - REACH, 0); near <= Math.min(row + REACH, rows - 1); near++) {
        blocked.fill(1, near * columns + Math.max(column - REACH, 0), near * columns + Math.min(column + REACH + 1, columns))
      }
    }
    return tiles
  }

  draw(context, tiles, toScreen, colourOf, map) {
    for (const point of tiles) {
      const [source, row] = map.sourceOf(point), url = `${source.images}/${row}/small`, picture = this.kept.get(url)
      if (picture === undefined) this.wanted.push(url)
      if (!picture) continue
      const [x, y] = toScreen(point), fit = (TILE - 4) / Math.max(picture.width, picture.height)
      const width = picture.width * fit, height = picture.height * fit, mark = map.marks[point]
      const edge = mark === SUPPORT ? 4 : 2
      Object.assign(context, {fillStyle: colourOf(point), globalAlpha: this.faded && mark === PLAIN ? 0.45 : 1})
      context.fillRect(x - width / 2 - edge, y - height / 2 - edge, width + 2 * edge, height + 2 * edge)
      context.drawImage(picture, x - width / 2, y - height / 2, width, height)
    }
    context.globalAlpha = 1
  }

  // Fetches the images that the last frame lacked, a few at a time. Each that arrives asks for another frame.
  fetchWanted() {
    while (this.loading < MOST_LOADING && this.wanted.length) {
      const url = this.wanted.shift()
      if (this.kept.has(url)) continue
      if (this.kept.size >= MOST_KEPT) this.kept.delete(this.kept.keys().next().value)
      this.kept.set(url, null)
      this.loading++
      fetch(url)
        .then(reply => reply.blob())
        .then(blob => createImageBitmap(blob, {resizeWidth: Math.round(TILE * devicePixelRatio), resizeQuality: "high"}))
        .then(picture => this.kept.set(url, picture), () => {}) // an unreadable image stays a point
        .finally(() => {
          this.loading--
          this.fetchWanted()
          this.onLoad()
        })
    }
  }
}
