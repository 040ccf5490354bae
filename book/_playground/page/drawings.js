// The four pictures.

import { DIM, diagonalMean, matrices, matrix, transpose } from "../engine/matrix.js";
import { Chart, Surface } from "./chart.js";
import { rounded } from "./words.js";

/** @import { Report } from "./player.js" */
/** @import { Point } from "../engine/race.js" */
/** @import { Points } from "./chart.js" */
/** @typedef {Report & {colours: string[], earlier: {curve: Point[], colour: string}[]}} Scene */
/** @typedef {(canvas: HTMLCanvasElement, scene: Scene) => void} Drawing */

/** @type {(curve: Point[], loss: "typical" | "mean") => Points} */
const series = (curve, loss) => curve.map((point) => [point.step, point[loss]]);

/** @type {Drawing} */
export function drawLoss(canvas, { plan, sides, colours, earlier }) {
  const points = [...sides, ...earlier].flatMap(({ curve }) => curve);
  const values = points.flatMap(({ typical, mean }) => [typical, mean]);
  const low = 10 ** Math.floor(Math.log10(Math.max(Math.min(0.1, ...values), 1e-30)));
  // Exploding means may raise the top, but not so far that they flatten the curves.
  const highest = Math.min(Math.max(10, ...values), Math.max(100, 1e8 * low));
  const chart = new Chart(
    canvas,
    { low: 0, high: plan.steps, label: "Step" },
    { low, high: 10 ** Math.ceil(Math.log10(highest) - 1e-9), log: true, label: "Loss" },
  );
  for (const { curve, colour } of earlier) {
    chart.line(series(curve, "typical"), colour, { width: 0.12, alpha: 0.6, dashed: true });
  }
  for (const [i, { curve }] of sides.entries()) {
    chart.dots(series(curve, "mean"), colours[i], 0.15, 0.5);
  }
  for (const [i, { curve }] of sides.entries()) {
    chart.line(series(curve, "typical"), colours[i], { width: 0.21 });
    chart.dots(series(curve.slice(-1), "typical"), colours[i], 0.36);
  }
}

/**
 * The matrices that affect the loss, in the book's notation: A is -Qᵀ, and C is P.
 * @param {Float64Array} weights
 */
function liveMatrices(weights) {
  const all = matrices(weights).map((W, k) => {
    const layer = "₁₂₃₄₅₆₇₈"[k >> 1];
    if (k % 2 === 0) return { name: `C${layer}`, entries: W };
    return { name: `A${layer}`, entries: transpose(matrix(), W).map((x) => -x) };
  });
  return [all.filter((_, k) => k % 2), all.filter((_, k) => k % 2 === 0).slice(0, -1)];
}

/**
 * A row of matrices for each side, or a row of A above a row of C, and the cells' size in it.
 * @param {Surface} surface
 * @param {Scene} scene
 * @param {boolean} split
 */
function arrangeWeights({ em, width, height }, { sides, colours }, split) {
  const rows = sides.flatMap(({ weights }, i) => {
    const [A, C] = liveMatrices(weights);
    return (split ? [A, C] : [[...A, ...C]]).map((row) => ({ row, colour: colours[i] }));
  });
  const pitch = width / rows[0].row.length;
  const band = height / rows.length;
  const showsSize = !split && pitch > 3 * em;
  const words = (showsSize ? 2.7 : 1.3) * em;
  const cell = Math.max(1, Math.floor(Math.min(pitch - 3, band - words - 0.2 * em) / DIM));
  return { rows, pitch, band, showsSize, words, cell };
}

/** @type {Drawing} */
export function drawWeights(canvas, scene) {
  const surface = new Surface(canvas);
  const { em } = surface;
  const [whole, split] = [false, true].map((split) => arrangeWeights(surface, scene, split));
  const { rows, pitch, band, showsSize, words, cell } = split.cell > whole.cell ? split : whole;
  const side = cell * DIM;
  for (const [r, { row, colour }] of rows.entries()) {
    for (const [k, { name, entries }] of row.entries()) {
      const middle = (k + 0.5) * pitch;
      const left = Math.round(middle - side / 2);
      const top = Math.round(r * band + (band - side - words) / 2 + 1.3 * em);
      const largest = Math.max(...entries.map(Math.abs)) || 1;
      entries.forEach((x, i) => {
        const pen = surface.use(x < 0 ? "--negative" : colour, Math.abs(x) / largest);
        pen.fillRect(left + (i % DIM) * cell, top + Math.floor(i / DIM) * cell, cell, cell);
      });
      surface.use("--edge").strokeRect(left - 0.5, top - 0.5, side + 1, side + 1);
      surface.text(name, middle, top - 0.7 * em);
      if (!showsSize) continue;
      const size = diagonalMean(entries);
      const shown = Math.abs(size) < 100 ? size.toFixed(2) : rounded(size);
      surface.text(shown.replace("-", "−"), middle, top + side + 0.9 * em);
    }
  }
}

/** @type {Drawing} */
export function drawWall(canvas, { sides, colours }) {
  const { histogram } = sides[0];
  if (!histogram) return;
  const { limit, counts } = histogram;
  const chart = new Chart(
    canvas,
    { low: 0, high: limit, label: "Eigenvalue of the prompt" },
    { low: 1e-4, high: 1e3, log: true, label: "Error factor" },
    0.15,
  );
  const bar = (chart.right - chart.left) / counts.length;
  const tallest = Math.log(2 * Math.max(...counts));
  counts.forEach((count, i) => {
    const height = count && ((chart.floor - chart.bottom - 3) * Math.log(2 * count)) / tallest;
    chart
      .use("--negative", 0.7)
      .fillRect(chart.left + i * bar, chart.floor - height, 0.85 * bar, height);
  });
  chart.line(
    [
      [0, 1],
      [limit, 1],
    ],
    "--muted",
    { width: 0.07 },
  );
  for (const [i, { wall }] of sides.entries()) {
    if (!wall) continue;
    if (wall.position !== null) {
      const x = chart.x(wall.position);
      const height = chart.floor - chart.top;
      chart.use(colours[i], 0.1).fillRect(x, chart.top, chart.right - x, height);
      chart.use(colours[i], 0.7).fillRect(x, chart.top, 1, height);
    }
    chart.line(
      wall.at.map((s, k) => [s, wall.factors[k]]),
      colours[i],
    );
  }
}

/** @type {Drawing} */
export function drawNoise(canvas, scene) {
  const { colours } = scene;
  const sides = scene.sides.map(({ noise }) => noise?.tails);
  const widest = Math.max(...sides.map((side) => side?.actual.ratio ?? 0));
  const chart = new Chart(
    canvas,
    { low: 1, high: widest > 100 ? 1e4 : 100, log: true, label: "Noise over its median" },
    { low: 1e-3, high: 1, log: true, label: "Share above" },
  );
  /** @type {(tail: {ratios: Float64Array}) => Points} */
  const survival = ({ ratios }) => Array.from(ratios, (x, k) => [x, 1 - k / ratios.length]);
  for (const [i, side] of sides.entries()) {
    if (!side) continue;
    chart.line(survival(side.gaussian), colours[i], { width: 0.11, dashed: true });
    chart.line(survival(side.actual), colours[i]);
  }
}
