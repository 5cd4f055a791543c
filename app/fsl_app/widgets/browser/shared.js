// Shared by every component. Users' text only ever enters the page through textContent and attributes.

function element(tag, className, parent, text) {
  const node = document.createElement(tag)
  if (className) node.className = className
  if (text !== undefined) node.textContent = text
  parent?.append(node)
  return node
}

const GLYPHS = {circle: "●", square: "■", "triangle-up": "▲", diamond: "◆", cross: "✚", "triangle-down": "▼", x: "✖"}

function classChip(parent, name, colour, shape) {
  const chip = element("span", "chip", parent)
  element("span", "glyph", chip, GLYPHS[shape]).style.color = colour
  element("span", "name", chip, name)
  return chip
}

function thumbnail(parent, data, row, id) {
  if (!data.pictures) return element("span", "no-picture", parent, id)
  const image = element("img", "", parent)
  Object.assign(image, {src: `${data.images}/${row}/small`, alt: id, draggable: false})
  return image
}

// Keeps one instance of a component for each mount, and resends its events until Python has seen them.
function mountable(Component) {
  const instances = new WeakMap()
  return ({parentElement, data, setTriggerValue}) => {
    if (!instances.has(parentElement)) {
      const link = {pending: [], last: 0}
      const send = event => {
        link.last = Math.max(Date.now(), link.last + 1, link.data.seen + 1)
        link.pending.push({...event, number: link.last, images: link.data.images})
        link.trigger("events", link.pending)
        return link.last
      }
      link.root = element("div", "part", parentElement)
      link.instance = new Component(link.root, send)
      instances.set(parentElement, link)
    }
    const link = instances.get(parentElement)
    Object.assign(link, {data, trigger: setTriggerValue, pending: link.pending.filter(event => event.number > data.seen)})
    link.instance.update(data)
    // Streamlit also calls this for a component that stays on the page.
    return () => setTimeout(() => {
      if (parentElement.isConnected || instances.get(parentElement) !== link) return
      instances.delete(parentElement)
      link.instance.close?.()
      link.root.remove()
    }, 1000)
  }
}
