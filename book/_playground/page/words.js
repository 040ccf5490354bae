// How a race is put into words, and the colour of each side.

import { OPTIMIZER_NAMES } from "./settings.js";

/** @import { Report } from "./player.js" */

/** Predicting 0 has a mean loss of 5 at most. */
const BLOWN_UP = 1000;
/** The latest tenth of fewer prompts than this says nothing about a lead. */
const ENOUGH_PROMPTS = 2500;

/** @param {number} exponent */
export const power = (exponent) =>
  `10${[...String(exponent)].map((c) => (c === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[Number(c)])).join("")}`;

/**
 * Two significant digits.
 * @param {number} value
 */
export function rounded(value) {
  if (!Number.isFinite(value)) return "overflow";
  const [digits, exponent] = value.toExponential(1).split("e").map(Number);
  if (exponent < -2 || exponent > 3) return `${digits.toFixed(1)}×${power(exponent)}`;
  return exponent < 1 ? value.toPrecision(2) : counted(Number(value.toPrecision(2)));
}

/**
 * Not toLocaleString, whose first call would hold up the first curve by a tenth of a second.
 * @param {number} count A whole number.
 */
export const counted = (count) => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

/**
 * The CSS variables that hold the sides' colours. An optimizer that races itself needs a second.
 * @param {(string | number)[]} optimizers
 */
export const colours = ([first, second]) => [
  `--${first}`,
  second === first ? "--twin" : `--${second}`,
];

/** @param {Report} report */
export function names({ plan }) {
  const both = plan.sides.map(({ optimizer }) => OPTIMIZER_NAMES[optimizer].split(" ")[0]);
  return both[0] === both[1] ? both.map((name, i) => `${name} ${i + 1}`) : both;
}

/** @param {Report["sides"][number]} side */
const blownUp = ({ latest }) => Boolean(latest && latest.typical > BLOWN_UP);

/**
 * Who is ahead, in typical loss.
 * @param {Report} report
 */
export function verdict(report) {
  const { sides } = report;
  const name = names(report);
  const lost = name.filter((_, i) => sides[i].diverged || blownUp(sides[i]));
  if (lost.length) return [lost.length > 1 ? "Both have diverged" : `${lost[0]} has diverged`];
  if (report.step * report.plan.batch < ENOUGH_PROMPTS) return ["Too early to say"];
  const [first, second] = sides.map(({ latest }) => latest?.typical ?? 1);
  const gap = Math.max(first / second, second / first);
  if (!(gap >= 1.15)) return ["Level", "in typical loss"];
  const lead = gap < 9950 ? `${rounded(gap)}×` : rounded(gap); // a power of ten has its own ×
  return [`${name[first < second ? 0 : 1]} leads by ${lead}`, "in typical loss"];
}

/**
 * What went wrong, and what to try. It holds no running count, because it is read aloud.
 * @param {Report} report
 */
export function advice(report) {
  const said = report.sides.map((side, i) => {
    const name = names(report)[i];
    const { clip, optimizer } = report.plan.sides[i];
    const other = clip === Infinity ? "set a clip" : "tighten its clip";
    const cure = `Lower its learning rate${optimizer === "sgd" ? `, or ${other}` : ""}.`;
    if (side.diverged) {
      return `${name} diverged: it overflowed, and stopped at step ${side.latest?.step}. ${cure}`;
    }
    if (blownUp(side)) return `${name} diverged: its typical loss is far above its start. ${cure}`;
    return "";
  });
  return said.filter(Boolean).join(" ");
}
