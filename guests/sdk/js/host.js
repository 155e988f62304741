// The JSON and the errors that cross the boundary.
/// <reference path="./imports.d.ts" />

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** The host could not answer. A missing object is not an error. */
export class HostError extends Error {
  name = "HostError";

  /**
   * @param {"forbidden" | "not-served" | "unavailable" | "other"} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/**
 * Calls an import that can fail.
 * @template T
 * @param {() => T} call
 * @returns {T}
 */
export function ask(call) {
  try {
    return call();
  } catch (/** @type {any} */ error) {
    throw error?.payload ? new HostError(error.payload.kind, error.payload.message) : error;
  }
}

/** @param {string | Uint8Array} data */
export const toBytes = (data) => (typeof data === "string" ? encoder.encode(data) : data);

/** @param {Uint8Array} data */
export const toText = (data) => decoder.decode(data);

/** @param {unknown} value */
export const encode = (value) => encoder.encode(JSON.stringify(value));

/**
 * @param {Uint8Array | undefined} data
 * @returns {any}
 */
export const decode = (data) => data && JSON.parse(toText(data));
