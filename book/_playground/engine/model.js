// The linear Transformer: its initial weights, and its loss and gradient on a batch.

import { layerMaker } from "./layer.js";
import { ENTRIES } from "./matrix.js";
import { Prompt } from "./prompts.js";

/** @import { Layer } from "./layer.js" */
/** @import { Random } from "./random.js" */

const INIT_STD = 0.05;
const PER_LAYER = 2 * ENTRIES;

/**
 * P then Q for each layer, which is the order of the Python model's parameters.
 * @type {(layers: number, random: Random) => Float64Array}
 */
export function initialWeights(layers, random) {
  return random.normals(new Float64Array(layers * PER_LAYER)).map((x) => INIT_STD * x);
}

export class Model {
  flow = new Prompt();

  /** @param {Float64Array} weights Shared with the caller, who may change them between batches. */
  constructor(weights) {
    this.weights = weights;
    this.gradient = new Float64Array(weights.length);
    this.run = this.layersFrom(0);
  }

  /** @type {(index: number) => Layer} */
  layersFrom(index) {
    const depth = this.weights.length / PER_LAYER;
    const [weights, gradient] = [this.weights, this.gradient].map((all) =>
      all.subarray(index * PER_LAYER),
    );
    const next = index + 1 < depth ? this.layersFrom(index + 1) : undefined;
    return layerMaker(index, depth)(weights, gradient, this.flow, next);
  }

  /**
   * The label minus the prediction.
   * @param {Prompt} prompt
   */
  error(prompt) {
    this.run(prompt, 0);
    return this.flow.target;
  }

  /**
   * The batch's mean squared error. Its gradient is left in `gradient`.
   * @param {Prompt[]} batch
   * @param {Float64Array} losses Receives each prompt's loss, or Infinity if that overflowed.
   */
  loss(batch, losses) {
    this.gradient.fill(0);
    let total = 0;
    for (let i = 0; i < batch.length; i++) {
      this.run(batch[i], batch.length);
      const error = this.flow.target;
      losses[i] = Number.isNaN(error) ? Infinity : error * error;
      total += losses[i];
    }
    return total / batch.length;
  }
}
