// The images that stand for a map's points once there is room for them.

const TILE = 52 // pixels
const SHOWN_BELOW = 400 // points in view
const LEAST_ZOOM = 1.8
const MOST_KEPT = 3000, MOST_LOADING = 4

class Pictures {
  constructor(onLoad) {
    Object.assign(this, {onLoad, always: false, kept: new Map(), wanted: [], loading: 0})
  }

  // Marked points get their images first, and the others in a fixed order that does not follow their classes.
  order(marks) {
    const mixed = new Int32Array(marks.length)
    for (let point = 0, state = 1; point < marks.length; point++) {
      state = (state * 48271) % 2147483647
      const other = state % (point + 1)
      mixed[point] = mixed[other]
      mixed[other] = point
    }
    const marked = mixed.filter(point => marks[point] !== PLAIN && marks[point] !== HIDDEN)
    this.queue = Int32Array.from([...marked, ...mixed.filter(point => marks[point] === PLAIN)])
    this.faded = marked.length > 0
  }

  // The points between two corners of the layout whose images can be drawn without covering each other.
  placed({positions, view, data}, [left, bottom], [right, top], scale) {
    if (!data.pictures || !(this.always || view.zoom >= LEAST_ZOOM)) return []
    const side = (TILE + 2) / scale, columns = Math.ceil((right - left) / side) + 5
    const cells = new Int32Array(columns * (Math.ceil((top - bottom) / side) + 5)).fill(-1), tiles = []
    const neighbours = [0, -1, 1, -columns, columns, -columns - 1, -columns + 1, columns - 1, columns + 1]
    let inView = 0
    for (const point of this.queue) {
      const x = positions[2 * point], y = positions[2 * point + 1]
      if (x < left - side || x > right + side || y < bottom - side || y > top + side) continue
      if (++inView > SHOWN_BELOW && !this.always) return []
      const cell = Math.floor((y - bottom) / side + 2) * columns + Math.floor((x - left) / side + 2)
      const covered = cells[cell] >= 0 || neighbours.some(step => {
        const other = cells[cell + step]
        return other >= 0 && Math.abs(positions[2 * other] - x) < side && Math.abs(positions[2 * other + 1] - y) < side
      })
      if (!covered) tiles.push((cells[cell] = point))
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

  // Fetches a few of the images that the last frame lacked. Each that arrives asks for another frame.
  fetchWanted() {
    for (const url of this.wanted.splice(0)) {
      if (this.loading >= MOST_LOADING || this.kept.has(url)) continue
      if (this.kept.size >= MOST_KEPT) this.kept.delete(this.kept.keys().next().value)
      this.kept.set(url, null)
      this.loading++
      fetch(url)
        .then(reply => reply.blob())
        .then(blob => createImageBitmap(blob, {resizeWidth: Math.round(TILE * devicePixelRatio), resizeQuality: "high"}))
        .then(picture => this.kept.set(url, picture), () => {}) // an unreadable image stays a point
        .finally(() => (this.loading--, this.onLoad()))
    }
  }
}
