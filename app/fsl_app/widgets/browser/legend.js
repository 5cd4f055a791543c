// Tells Python which series the legend of the chart beside it has hidden, so that a download shows what the screen does.

class Legend {
  constructor(root, send) {
    this.send = send
    this.frame = root.getRootNode().host.closest("[class*=st-key-with-legend-]")
    this.observer = new MutationObserver(() => this.report())
    this.observer.observe(this.frame, {attributeFilter: ["style"], childList: true, subtree: true})
  }

  update(data) {
    this.reported ??= String(data.hidden)
    this.report()
  }

  report() {
    const traces = this.frame.querySelector(".js-plotly-plot")?.data
    if (!traces || this.reported === undefined) return
    const rows = traces.filter(trace => trace.visible === "legendonly" && trace.meta !== undefined).map(trace => trace.meta)
    if (String(rows) === this.reported) return
    this.reported = String(rows)
    this.send({action: "filter", rows})
  }

  close() {
    this.observer.disconnect()
  }
}

export default mountable(Legend)
