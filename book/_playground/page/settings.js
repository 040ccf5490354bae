// Every setting, with its limits, and its place in the page's address.

/**
 * @typedef {Record<string, string | number>} Settings
 * @typedef {{label: string, advanced?: boolean}} Named
 * @typedef {Named & {choices: Record<string, string>}} Menu
 * @typedef {Named & {stops: number[], whole?: boolean}} Slider An address may fall between stops.
 * @typedef {Named & {stops: [number, number], whole: true, typed: true}} Typed
 * @typedef {Menu | Slider | Typed} Field
 * @typedef {{name: string, title: string, sentence: string, watch: string, address: string,
 *   chapter: number, link: string}} Story
 */

export const OPTIMIZER_NAMES = {
  sgd: "SGD",
  adam: "Adam",
  normalised: "Normalised descent",
  sign: "Sign descent",
  muon: "Muon",
};

/** @type {Record<string, number>} Where the learning rate goes when an optimizer is chosen. */
export const STARTING_LR = { sgd: 0.02, adam: 0.02, normalised: 0.005, sign: 0.001, muon: 0.01 };

/** @type {(low: number, high: number, digits: number[]) => number[]} */
export function decades(low, high, digits) {
  const all = Array.from({ length: 20 }, (_, i) => digits.map((d) => Number(`${d}e${i - 10}`)));
  return all.flat().filter((x) => low <= x && x <= high);
}

/** @type {Record<string, Field>} */
const RECIPE = {
  optimizer: { label: "Optimizer", choices: OPTIMIZER_NAMES },
  lr: { label: "Learning rate", stops: decades(1e-4, 1e3, [1, 2, 3, 5]) },
  clip: { label: "Clip", stops: [...decades(1e-5, 10, [1, 3]), Infinity] },
  momentum: { label: "Momentum", stops: [0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99], advanced: true },
  schedule: {
    label: "Schedule",
    choices: { constant: "Constant", linear: "Warm-up, linear", cosine: "Warm-up, cosine" },
    advanced: true,
  },
};

/** @type {Record<string, Field>} */
export const COURSE = {
  layers: { label: "Layers", stops: [1, 2, 3, 4, 5, 6, 7, 8], whole: true },
  context: { label: "Context length", stops: [2, 3, 5, 8, 10, 15, 20, 30, 50, 100], whole: true },
  tails: {
    label: "Data",
    choices: {
      gaussian: "Gaussian",
      sphere: "Sphere: no tails",
      moderate: "Moderate tails",
      heavy: "Heavy tails",
    },
  },
  batch: {
    label: "Batch size",
    stops: [1, 4, 16, 32, 64, 125, 250, 500, 1000, 2000, 4000],
    whole: true,
    advanced: true,
  },
  steps: { label: "Steps", stops: decades(100, 2e4, [1, 2, 3, 5]), whole: true, advanced: true },
  seed: { label: "Seed", stops: [0, 999999], whole: true, typed: true, advanced: true },
};

export const SIDES = ["a", "b"];

/** @param {string} side */
export const recipeFields = (side) =>
  Object.fromEntries(Object.entries(RECIPE).map(([name, field]) => [`${side}.${name}`, field]));

const FIELDS = new Map([...SIDES.map(recipeFields), COURSE].flatMap(Object.entries));

// biome-ignore format: a line for each side
/** @type {Settings} The paper's Setting 1, for 3000 of its 10,000 steps. */
export const DEFAULTS = {
  "a.optimizer": "sgd", "a.lr": 0.02, "a.clip": 1, "a.momentum": 0.9, "a.schedule": "constant",
  "b.optimizer": "adam", "b.lr": 0.02, "b.clip": 1, "b.momentum": 0.9, "b.schedule": "constant",
  layers: 3, context: 20, tails: "gaussian", batch: 1000, steps: 3000, seed: 0,
};

/** @param {string | number} value */
export const spelt = (value) => (value === Infinity ? "none" : String(value));

/**
 * The value that `text` stands for, or undefined if the field does not allow it.
 * @type {(field: Field, text: string) => string | number | undefined}
 */
export function parse(field, text) {
  if ("choices" in field) return Object.hasOwn(field.choices, text) ? text : undefined;
  if (text === "none") return field.stops.includes(Infinity) ? Infinity : undefined;
  if (!/^(\d+\.?\d*|\.\d+)(e-?\d+)?$/i.test(text)) return undefined;
  const value = Number(text);
  const highest = Math.max(...field.stops.filter(Number.isFinite));
  const allowed = field.stops[0] <= value && value <= highest;
  return allowed && (!field.whole || Number.isInteger(value)) ? value : undefined;
}

/**
 * The settings in an address's query, and a note on any part that could not be used.
 * The note is made of our own words only.
 * @type {(query: string, stories?: Story[]) => {settings: Settings, note: string}}
 */
export function readAddress(query, stories = []) {
  const given = new URLSearchParams(query);
  const refused = new Set();
  const story = stories.find(({ name }) => name === given.get("story"));
  const settings = story ? readAddress(story.address).settings : { ...DEFAULTS };
  for (const [key, text] of given) {
    const field = FIELDS.get(key);
    const value = field && parse(field, text);
    if (value !== undefined) settings[key] = value;
    else if (field) refused.add(`its ${field.label.toLowerCase()}`);
    else if (key !== "story") refused.add("a setting that does not exist");
    else if (!story) refused.add("its story");
  }
  // Intl is slow to load, and this runs before the first curve.
  const parts = refused.size ? new Intl.ListFormat("en-GB").format(refused) : "";
  const note = parts && `Part of this address cannot be used: ${parts}. The defaults stand in.`;
  return { settings, note };
}

/**
 * Every setting is written, so that a link outlives a change of the defaults.
 * @param {Settings} settings
 */
export const writeAddress = (settings) =>
  `?${new URLSearchParams([...FIELDS.keys()].map((key) => [key, spelt(settings[key])]))}`;

/** @param {Settings} settings */
export function toPlan(settings) {
  /** @type {(fields: object, prefix: string) => object} */
  const pick = (fields, prefix) =>
    Object.fromEntries(Object.keys(fields).map((name) => [name, settings[prefix + name]]));
  const plan = { ...pick(COURSE, ""), sides: SIDES.map((side) => pick(RECIPE, `${side}.`)) };
  return /** @type {import("../engine/race.js").Plan} */ (plan);
}
