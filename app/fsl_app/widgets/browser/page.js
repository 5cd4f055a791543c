// Workarounds for Streamlit that apply to the whole page. This is set up once, and draws nothing.

const POLL_INTERVAL = 500 // milliseconds, while the server is away

// Streamlit drops the query on a change of page. Putting it back afterwards would make two steps of history.
function keepSessionInAddress(page) {
  const named = address => {
    const url = new URL(address, location.href)
    if (page.session) url.searchParams.set("session", page.session)
    return url.href
  }
  const push = history.pushState.bind(history)
  history.pushState = (state, unused, address) => {
    if (named(address) !== location.href) push(state, unused, named(address))
  }
  const show = () => history.replaceState(history.state, "", named(location.href))
  window.addEventListener("popstate", show)
  return show
}

// Streamlit reconnects to a server that has forgotten the tab, and goes on showing buttons and images that are gone.
function reloadWhenForgotten(page) {
  const app = document.querySelector("[data-test-connection-state]")
  let timer
  async function check() {
    const connected = app.dataset.testConnectionState === "CONNECTED"
    const reply = await fetch(page.connection).catch(() => null)
    if (reply?.status === 403) return location.reload() // the token has changed, and the server's page says where it is
    const answer = await reply?.json().catch(() => null)
    clearTimeout(timer)
    if (answer && (answer.restarted || (connected && !answer.known))) location.reload()
    else if (!answer || !connected) timer = setTimeout(check, POLL_INTERVAL)
  }
  new MutationObserver(check).observe(app, {attributeFilter: ["data-test-connection-state"]})
}

// A select box forgets typed text when it loses the focus. In a `pick_name` box, leaving takes the text as it stands.
function keepTypedNames() {
  let typing = null
  const listen = (type, handle) => window.addEventListener(type, handle, {capture: true})
  function take() {
    const box = typing
    typing = null
    if (box !== document.activeElement || !box.value) return
    // Enter would take the option that the mouse last crossed.
    const options = [...(document.getElementById(box.getAttribute("aria-controls"))?.querySelectorAll("[role=option]") ?? [])]
    const typed = [box.value, `Add: ${box.value}`].map(text => options.find(option => option.textContent === text)).find(Boolean)
    if (typed) typed.click()
    else box.dispatchEvent(new KeyboardEvent("keydown", {key: "Enter", bubbles: true}))
  }
  listen("input", ({target}) => (typing = target.matches("[class*=st-key-name-] input") ? target : null))
  listen("keydown", ({key}) => {
    if (key === "Tab") take()
    if (key === "Enter" || key === "Escape") typing = null
  })
  listen("mousedown", event => {
    if (typing !== document.activeElement || typing.closest(".stSelectbox").contains(event.target)) return
    if (event.target.closest("[data-testid=stSelectboxVirtualDropdown]")) return void (typing = null)
    if (!event.target.closest(".stBidiComponent")) return take()
    // On images the name waits for the release, since the run that it starts could move them under the mouse.
    event.preventDefault()
    const box = typing
    window.addEventListener("pointerup", () => (take(), setTimeout(() => box.blur())), {capture: true, once: true})
  })
}

// `point_out` outlines a control by an animation. The delay lets the expander around it finish opening.
function scrollToPointedOut({animationName, target}) {
  if (animationName === "pointed-out") setTimeout(() => target.scrollIntoView({block: "center", behavior: "smooth"}), 500)
}

export default function ({data}) {
  if (!window.fewshotPage) {
    const page = (window.fewshotPage = {...data})
    page.show = keepSessionInAddress(page)
    reloadWhenForgotten(page)
    keepTypedNames()
    window.addEventListener("animationstart", scrollToPointedOut)
  }
  const page = window.fewshotPage
  if (data.connection !== page.connection) return location.reload()
  page.session = data.session
  page.show()
}
