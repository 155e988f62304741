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

let inHook = false;

export function enterHook() {
  inHook = true;
}

/**
 * Calls an import that can fail, or that could be reached outside a hook.
 * @template T
 * @param {() => T} call
 * @returns {T}
 */
export function ask(call) {
  if (!inHook) throw new Error("the host can be called only inside a hook; a module's top level runs at build time");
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
