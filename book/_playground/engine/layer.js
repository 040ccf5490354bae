// One layer of linear attention with block weights and one head, in its Gram form.
//
// Write the Gram matrix as [[S, b], [bᵀ, ·]] and the query as (x, y). With P and Q the trained
// blocks, M = I + P S Q and u = Qᵀ b, a layer is
//     S <- M S Mᵀ,   b <- M (b + S u),   x <- M x,   y <- y + u·x,
// and the prediction is -y. The last layer needs only y, and the one before it does not need S.

import { DIM, ENTRIES } from "./matrix.js";
import { Program } from "./program.js";

/** @import { Scalar, Term } from "./program.js" */
/** @import { Prompt } from "./prompts.js" */
/**
 * Runs a prompt through this layer and the later ones, which leaves the label minus the prediction
 * in `flow.target`. Unless `count` is 0, it then adds the gradient of that error's square, over
 * `count`, to `gradient`. The rest of `flow` carries S, b and x forward, and their derivatives back.
 * @typedef {(prompt: Prompt, count: number) => void} Layer
 * @typedef {(weights: Float64Array, gradient: Float64Array, flow: Prompt, next?: Layer) => Layer}
 *   Maker
 */

const INDICES = Array.from({ length: DIM }, (_, i) => i);

/** @type {(entry: (i: number, j: number) => Scalar) => Scalar[][]} */
const square = (entry) => INDICES.map((i) => INDICES.map((j) => entry(i, j)));

/** @type {(entry: (i: number, j: number) => Scalar) => Scalar[][]} */
function symmetric(entry) {
  const lower = INDICES.map((i) => INDICES.slice(0, i + 1).map((j) => entry(i, j)));
  return square((i, j) => lower[Math.max(i, j)][Math.min(i, j)]);
}

/** @param {Scalar[][]} A */
const transposed = (A) => square((i, j) => A[j][i]);

/** @typedef {{S?: Scalar[][], b?: Scalar[], query?: Scalar[]}} State */

/**
 * @param {Program} program
 * @param {Required<State> & {P: Scalar[][], Q: Scalar[][]}} inputs
 * @param {number} later How many layers follow.
 * @returns {State & {change: Scalar}} With the change to y.
 */
function forward(program, { P, Q, S, b, query }, later) {
  /** @type {(u: Scalar[], v: Scalar[], base?: Scalar) => Scalar} */
  function dot(u, v, base) {
    const terms = u.map((entry, i) => /** @type {Term} */ ([entry, v[i]]));
    return program.sum(base ? [[base], ...terms] : terms);
  }
  /** @type {(A: Scalar[][], v: Scalar[], base?: Scalar[]) => Scalar[]} base + A v */
  const image = (A, v, base) => A.map((row, i) => dot(row, v, base?.[i]));

  const u = image(transposed(Q), b);
  const change = dot(u, query);
  if (later === 0) return { change };
  const v = image(S, u, b);
  if (later === 1) {
    /** @param {Scalar[]} z M z, which for two vectors is cheaper than M. */
    const moved = (z) => image(P, image(S, image(Q, z)), z);
    return { change, b: moved(v), query: moved(query) };
  }
  const columns = transposed(Q).map((column) => image(S, column));
  const M = square((i, j) => dot(P[i], columns[j], i === j ? "1" : undefined));
  const MS = M.map((row) => image(S, row));
  const nextS = symmetric((i, j) => dot(MS[i], M[j]));
  return { change, S: nextS, b: image(M, v), query: image(M, query) };
}

/**
 * Each entry with its place in `flow`. S has only its lower triangle there.
 * @type {(state: State) => string[][]}
 */
const places = ({ S = [], b = [], query = [] }) => [
  ...S.flatMap((row, i) => row.slice(0, i + 1).map((x, j) => [`flow.S[${i * DIM + j}]`, x])),
  ...b.map((x, i) => [`flow.b[${i}]`, x]),
  ...query.map((x, i) => [`flow.query[${i}]`, x]),
];

/** @type {(later: number, isFirst: boolean) => Maker} */
function compile(later, isFirst) {
  const program = new Program();
  const { lines } = program;
  const [P, Q] = [0, ENTRIES].map((start) =>
    square((i, j) => program.variable(`weights[${start + i * DIM + j}]`)),
  );
  const S = symmetric((i, j) => program.variable(`prompt.S[${i * DIM + j}]`));
  const b = INDICES.map((i) => program.variable(`prompt.b[${i}]`));
  const query = INDICES.map((i) => program.variable(`prompt.query[${i}]`));

  const results = forward(program, { P, Q, S, b, query }, later);
  for (const [place, result] of places(results)) lines.push(`${place} = ${result};`);
  lines.push(`flow.target = prompt.target + ${results.change};`);
  if (later) lines.push("next(flow, count);");
  lines.push("if (count === 0) return;");

  program.seed(results.change, "(2 * flow.target) / count");
  for (const [place, result] of places(results)) program.seed(result, place);
  for (const [k, weight] of [...P.flat(), ...Q.flat()].entries()) {
    const adjoint = program.adjoint(weight);
    if (adjoint) lines.push(`gradient[${k}] += ${adjoint};`);
  }
  for (const [place, input] of isFirst ? [] : places({ S, b, query })) {
    const adjoint = program.adjoint(input);
    if (adjoint) lines.push(`${place} = ${adjoint};`);
  }
  // Made of the lines above alone: no setting, and nothing from the address, is written into it.
  const body = `return (prompt, count) => {\n${lines.join("\n")}\n};`;
  return /** @type {Maker} */ (new Function("weights", "gradient", "flow", "next", body));
}

/** @type {Map<string, Maker>} Six kinds of layer serve every depth. */
const makers = new Map();

/** @type {(index: number, depth: number) => Maker} */
export function layerMaker(index, depth) {
  const later = Math.min(depth - 1 - index, 2);
  const kind = `${later} ${index === 0}`;
  const maker = makers.get(kind) ?? compile(later, index === 0);
  makers.set(kind, maker);
  return maker;
}
