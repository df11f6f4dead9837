// The viewer of a page that page.py writes. Names come from the user's files, so they are only ever set as text.
import * as THREE from "three";
import { OrbitControls } from "OrbitControls";

const TYPES = {
  int8: Int8Array, uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array,
  int32: Int32Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array,
};
const VIEWS = { oblique: [0.35, -0.75, 0.56], top: [0, -1e-4, 1], side: [0, -1, 0] };
const BACKGROUND = 0x2e343d, NO_VALUE = [95, 95, 95];
const SLOW_FRAME = 60, LEAST_POINTS = 20_000, REST = 250; // times are in milliseconds

const byId = (id) => document.getElementById(id);
const page = JSON.parse(byId("description").textContent);
const { count, layers } = page;

/** Marks the page as busy until a promise settles, for the cursor and for screen readers. */
function busyWith(promise) {
  const change = (by) => {
    document.body.dataset.busy = Number(document.body.dataset.busy ?? 0) + by;
    document.body.ariaBusy = document.body.dataset.busy !== "0";
  };
  change(1);
  return promise.finally(() => change(-1));
}

// Columns

const unpacked = new Map();

/** A function from a point's index to its value in the column. */
async function column({ id, type, origin, divisor }) {
  if (!unpacked.has(id)) unpacked.set(id, inflate(byId(id).textContent));
  const stored = new TYPES[type](await unpacked.get(id));
  return (index) => origin + stored[index] / divisor;
}

async function inflate(url) {
  const compressed = (await fetch(url)).body;
  return new Response(compressed.pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

const columnsOf = (layer) => Promise.all(layer.columns.map(column));
const [shade, ...coordinates] = await Promise.all([page.shades, ...page.coordinates].map(column));

// The scene

function positions() {
  const result = new Float32Array(3 * count), [a, b, c] = page.matrix, [x, y, z] = coordinates;
  for (let index = 0; index < count; index++) {
    // The origin is subtracted in float64. In float32, a UTM northing has steps of half a metre.
    const u = x(index) - page.origin[0], v = y(index) - page.origin[1], w = z(index) - page.origin[2];
    for (let axis = 0; axis < 3; axis++) result[3 * index + axis] = u * a[axis] + v * b[axis] + w * c[axis];
  }
  return result;
}

THREE.ColorManagement.enabled = false; // so that the points have exactly the colours of the legend
const canvas = document.querySelector("canvas");
const renderer = new THREE.WebGLRenderer({ canvas });
renderer.outputColorSpace = THREE.LinearSRGBColorSpace;
renderer.setClearColor(BACKGROUND);

const geometry = new THREE.BufferGeometry()
  .setAttribute("position", new THREE.BufferAttribute(positions(), 3))
  .setAttribute("color", new THREE.BufferAttribute(new Uint8Array(4 * count).fill(255), 4, true))
  .setIndex(new THREE.BufferAttribute(new Uint32Array(count), 1));
const cloud = new THREE.Points(geometry, new THREE.PointsMaterial({ vertexColors: true }));
const scene = new THREE.Scene().add(cloud);
const camera = new THREE.PerspectiveCamera(40);
camera.up.set(0, 0, 1);
const controls = new OrbitControls(camera, canvas);
controls.zoomToCursor = true;

const positionOf = (index) => new THREE.Vector3().fromBufferAttribute(geometry.attributes.position, index);

function marker(color) {
  const material = new THREE.PointsMaterial({ color, size: 11, sizeAttenuation: false, depthTest: false });
  const dot = new THREE.Points(new THREE.BufferGeometry().setFromPoints([new THREE.Vector3()]), material);
  Object.assign(dot, { visible: false, renderOrder: 1 });
  scene.add(dot);
  return dot;
}

const pickedMarker = marker(0xffffff), queryMarker = marker(0xff2020);
if (page.query !== null) queryMarker.position.copy(positionOf(page.query));

// Drawing. While the view moves, a slow machine draws only the first points, which are a random sample.

let visible = count, movingPoints = count, isMoving = false, frame = null, restTimer = null;

function draw() {
  frame ??= busyWith(new Promise(requestAnimationFrame).then(render));
}

function render() {
  frame = null;
  const drawn = isMoving ? Math.min(visible, movingPoints) : visible, began = performance.now();
  const distance = controls.getDistance();
  Object.assign(camera, { near: distance / 500, far: distance + 20 * page.radius });
  camera.aspect = canvas.clientWidth / canvas.clientHeight;
  camera.updateProjectionMatrix();
  // three.js gives a point the size that it would have in a view of 90 degrees.
  const size = 2 ** byId("size").value * page.spacing * Math.min(2, Math.sqrt(visible / (drawn || 1)));
  cloud.material.size = (1.3 * size) / Math.tan(THREE.MathUtils.degToRad(camera.fov / 2));
  geometry.setDrawRange(0, drawn);
  renderer.render(scene, camera);
  // Reading a pixel waits for the GPU, which tells how long the frame really took.
  const gl = renderer.getContext();
  gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(4));
  movingPoints = Math.max(LEAST_POINTS, Math.round((drawn * SLOW_FRAME) / (performance.now() - began + 1)));
  document.body.dataset.drawn = drawn;
}

controls.addEventListener("change", () => {
  isMoving = true;
  clearTimeout(restTimer);
  restTimer = setTimeout(rest, REST);
  draw();
});

function rest() {
  clearTimeout(restTimer);
  isMoving = false;
  draw();
}

function lookFrom(direction) {
  const narrowness = Math.min(1, canvas.clientWidth / canvas.clientHeight);
  const distance = (0.85 * page.radius) / Math.sin(THREE.MathUtils.degToRad(camera.fov / 2)) / narrowness;
  controls.target.set(0, 0, 0);
  camera.position.set(...direction).setLength(distance);
  controls.update();
  rest();
}

// Layers

const currentLayer = () => layers[byId("layer").selectedIndex];

/** A function from a point's index to its colour. */
async function painter(layer) {
  const [value, green, blue] = await columnsOf(layer);
  if (layer.kind === "colours") return (index) => [value(index), green(index), blue(index)];
  if (layer.kind === "classes") return (index) => layer.classes[value(index)].colour;
  const [low, high] = layer.limits, scale = 255 / (high - low || 1);
  return (index) => page.ramp[Math.round(Math.min(255, Math.max(0, (value(index) - low) * scale)))] ?? NO_VALUE;
}

async function paint() {
  const layer = currentLayer(), colourOf = await painter(layer);
  if (layer !== currentLayer()) return; // Another was chosen in the meantime.
  const colours = geometry.attributes.color, isShaded = byId("shading").checked && layer.kind !== "colours";
  for (let index = 0; index < count; index++) {
    const colour = colourOf(index), light = isShaded ? shade(index) / 255 : 1;
    for (let band = 0; band < 3; band++) colours.array[4 * index + band] = colour[band] * light;
  }
  colours.needsUpdate = true;
  queryMarker.visible = layer.query ?? false;
  byId("legend").replaceChildren(...(await legend(layer)));
  draw();
}

/** A class stays hidden in the other layers too, so that one can, for example, see the errors under the trees. */
async function hideClasses() {
  const filtering = layers.filter((layer) => layer.classes?.some((entry) => entry.isHidden));
  const labels = await Promise.all(filtering.map((layer) => column(layer.columns[0])));
  const isHidden = (index) => filtering.some((layer, at) => layer.classes[labels[at](index)].isHidden);
  visible = 0;
  for (let index = 0; index < count; index++) if (!isHidden(index)) geometry.index.array[visible++] = index;
  geometry.index.needsUpdate = true;
  byId("hidden").hidden = !filtering.length;
  byId("hidden").firstChild.textContent = `Classes of ${filtering.map((layer) => layer.name).join(" and ")} are hidden.`;
  draw();
}

// The panel

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const css = (colour) => `rgb(${colour.join(" ")})`;
const rounded = (value, digits) => (Number.isNaN(value) ? "no value" : String(Number(value.toPrecision(digits))));

async function legend(layer) {
  if (layer.kind === "colours") return [];
  if (layer.kind === "classes") return layer.classes.filter((entry) => entry.count).map(legendEntry);
  const [low, high] = layer.limits, ramp = element("div", { className: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${page.ramp.map(css)})`;
  const digits = 3 + Math.max(0, Math.ceil(Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low))) || 0);
  const ends = layer.limits.map((limit) => element("span", {}, rounded(limit, Math.min(15, digits))));
  const parts = [ramp, element("div", { className: "ends" }, ...ends)];
  if (!layer.query) return parts;
  const row = (await column(page.rows))(page.query);
  const text = `The red mark is row ${row}. For another point, click it and give snl-view its row as attention_point.`;
  return [...parts, element("p", { className: "quiet" }, text)];
}

function legendEntry(entry) {
  const box = element("input", { type: "checkbox", checked: !entry.isHidden });
  box.onchange = () => {
    entry.isHidden = !box.checked;
    busyWith(hideClasses());
  };
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = css(entry.colour);
  const total = element("span", { className: "count" }, entry.count.toLocaleString("en"));
  return element("label", {}, box, swatch, element("span", {}, entry.name), total);
}

async function valueAt(layer, index) {
  const values = (await columnsOf(layer)).map((value) => value(index));
  if (layer.kind === "classes") return layer.classes[values[0]].name;
  return values.map((value) => rounded(value, layer.columns[0].type === "float32" ? 7 : 15)).join(", ");
}

async function showPoint(index) {
  pickedMarker.visible = index !== undefined;
  const lines = [];
  if (pickedMarker.visible) {
    pickedMarker.position.copy(positionOf(index));
    const axes = page.coordinates.map((axis, at) => ({ name: "xyz"[at], columns: [axis] }));
    for (const layer of [{ name: "row", columns: [page.rows] }, ...axes, ...layers]) {
      lines.push(element("tr", {}, element("td", {}, layer.name), element("td", {}, await valueAt(layer, index))));
    }
  }
  byId("picked").replaceChildren(...(lines.length ? [element("table", {}, ...lines)] : []));
  draw();
}

/** The index of the nearest visible point under the mouse, if there is one. */
function pointAt({ offsetX, offsetY }) {
  const ray = new THREE.Raycaster(), { clientWidth: width, clientHeight: height } = canvas;
  const pixel = (2 * controls.getDistance() * Math.tan(THREE.MathUtils.degToRad(camera.fov / 2))) / height;
  ray.params.Points.threshold = Math.max(0.8 * 2 ** byId("size").value * page.spacing, 2 * pixel);
  ray.setFromCamera(new THREE.Vector2((2 * offsetX) / width - 1, 1 - (2 * offsetY) / height), camera);
  geometry.setDrawRange(0, visible);
  return ray.intersectObject(cloud)[0]?.index;
}

let pressed = null;
canvas.addEventListener("pointerdown", (event) => (pressed = event));
canvas.onclick = (event) => {
  if (Math.hypot(event.x - pressed.x, event.y - pressed.y) < 4) busyWith(showPoint(pointAt(event)));
};
canvas.ondblclick = (event) => {
  const index = pointAt(event);
  if (index === undefined) return;
  controls.target.copy(positionOf(index));
  controls.update();
};

byId("notes").append(...page.notes.map((note) => element("p", {}, note)));
byId("layer").append(...layers.map((layer) => element("option", {}, layer.name)));
byId("layer").onchange = byId("shading").onchange = () => busyWith(paint());
byId("size").oninput = draw;
byId("hidden").lastChild.onclick = () => {
  for (const layer of layers) for (const entry of layer.classes ?? []) entry.isHidden = false;
  busyWith(Promise.all([hideClasses(), paint()]));
};
for (const [name, direction] of Object.entries(VIEWS)) byId(name).onclick = () => lookFrom(direction);

function resize() {
  renderer.setPixelRatio(devicePixelRatio);
  renderer.setSize(canvas.clientWidth, canvas.clientHeight, false);
  draw();
}

await columnsOf(currentLayer()); // Nothing is drawn before the colours are there, since a frame may be slow.
await busyWith(Promise.all([hideClasses(), paint()]));
resize();
addEventListener("resize", resize);
lookFrom(VIEWS.oblique);
byId("status").remove();
