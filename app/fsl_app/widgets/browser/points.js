// Draws a map's points with WebGL.

const PLAIN = 0, SELECTED = 1, SUPPORT = 2, QUERY = 3, HIDDEN = 4
const RARE = 0.2 // if a smaller share of the points has a category, those are drawn larger and the others faint
const FAINT = 64, LARGE = 128 // added to the number of a shape

const VERTEX_SHADER = `
attribute vec2 position; attribute vec4 look; attribute float mark;
uniform vec4 view; uniform float size, fade, layer;
varying vec4 colour; varying float shape, kind, pixels;
void main() {
  bool shown = mark < ${HIDDEN - 0.5} && (mark > 0.5) == (layer > 0.5);
  gl_Position = shown ? vec4((position - view.xy) * view.zw, 0.0, 1.0) : vec4(9.0, 9.0, 9.0, 1.0);
  bool large = look.a > ${LARGE - 0.5}, faint = !large && look.a > ${FAINT - 0.5};
  float growth = mark > ${QUERY - 0.5} ? 1.7 : mark > ${SUPPORT - 0.5} ? 2.1 : large ? 1.5 : 0.0;
  pixels = gl_PointSize = growth > 0.0 ? max(size, 6.0) * growth : size;
  colour = vec4(look.rgb / 255.0, mark > 0.5 ? 1.0 : faint ? min(fade, 0.35) : fade);
  shape = mod(look.a, ${FAINT}.0); kind = mark;
}`

const FRAGMENT_SHADER = `
precision mediump float;
uniform vec3 ink;
varying vec4 colour; varying float shape, kind, pixels;
float plus(vec2 p) { p = abs(p); return max(max(p.x, p.y), min(p.x, p.y) * 2.5); }
void main() {
  vec2 p = gl_PointCoord * 2.0 - 1.0, a = abs(p);
  float reach = shape < 0.5 ? length(p) : shape < 1.5 ? max(a.x, a.y) * 1.15
    : shape < 2.5 ? max(a.x * 1.3 - p.y * 0.65 + 0.3, p.y + 0.2) : shape < 3.5 ? a.x + a.y : shape < 4.5 ? plus(p)
    : shape < 5.5 ? max(a.x * 1.3 + p.y * 0.65 + 0.3, 0.2 - p.y) : plus(vec2(p.x + p.y, p.x - p.y) * 0.707);
  float alpha = clamp((1.0 - reach) * pixels * 0.5, 0.0, 1.0) * colour.a;
  vec3 rgb = colour.rgb;
  if (kind > ${QUERY - 0.5}) alpha *= smoothstep(0.4, 0.55, reach);
  else if (kind > ${SUPPORT - 0.5}) rgb = mix(rgb, ink, smoothstep(0.62, 0.74, reach));
  gl_FragColor = vec4(rgb * alpha, alpha);
}`

class Points {
  constructor(canvas) {
    const gl = (this.gl = canvas.getContext("webgl", {antialias: false}))
    if (!gl) return
    this.program = gl.createProgram()
    for (const [type, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(type)
      gl.shaderSource(shader, source)
      gl.compileShader(shader)
      gl.attachShader(this.program, shader)
    }
    gl.linkProgram(this.program)
    gl.useProgram(this.program)
    gl.enable(gl.BLEND)
    gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA)
    this.buffers = {position: gl.createBuffer(), look: gl.createBuffer(), mark: gl.createBuffer()}
  }

  load(positions, codes, classes, marks) {
    const gl = this.gl, shapes = Object.keys(GLYPHS)
    if (!gl) return
    const looks = classes.map(c => [...[1, 3, 5].map(at => parseInt(c.colour.slice(at, at + 2), 16)), shapes.indexOf(c.shape)])
    const placed = codes.reduce((count, code) => count + (code > 0), 0)
    if (placed && placed < RARE * codes.length) looks.forEach((look, code) => (look[3] += code ? LARGE : FAINT))
    const look = new Uint8Array(4 * codes.length)
    codes.forEach((code, point) => look.set(looks[code], 4 * point))
    for (const [name, values, width] of [["position", positions, 2], ["look", look, 4], ["mark", marks, 1]]) {
      const location = gl.getAttribLocation(this.program, name)
      gl.bindBuffer(gl.ARRAY_BUFFER, this.buffers[name])
      gl.bufferData(gl.ARRAY_BUFFER, values, gl.STATIC_DRAW)
      gl.enableVertexAttribArray(location)
      gl.vertexAttribPointer(location, width, name === "position" ? gl.FLOAT : gl.UNSIGNED_BYTE, false, 0, 0)
    }
    this.count = codes.length
    this.marked = marks.some(mark => mark !== PLAIN && mark !== HIDDEN)
  }

  draw(view, size, ink) {
    const gl = this.gl
    if (!gl || !this.count) return
    const uniform = name => gl.getUniformLocation(this.program, name)
    gl.viewport(0, 0, gl.canvas.width, gl.canvas.height)
    gl.clear(gl.COLOR_BUFFER_BIT)
    gl.uniform4fv(uniform("view"), view)
    gl.uniform3fv(uniform("ink"), ink)
    gl.uniform1f(uniform("size"), size)
    gl.uniform1f(uniform("fade"), this.marked ? 0.3 : 0.85)
    for (const layer of this.marked ? [0, 1] : [0]) {
      gl.uniform1f(uniform("layer"), layer)
      gl.drawArrays(gl.POINTS, 0, this.count)
    }
  }

  close() {
    this.gl?.getExtension("WEBGL_lose_context")?.loseContext()
  }
}
