// Reads of the cluster. The host runs the caller again when an answer changes.
/** @import { Access, KubeObject, ListQuery, Page, ReadOptions, Ref, ServedKind } from "./shapes.js" */

import * as reads from "davit:plugin/reads@1.0.0";
import { ask, decode, encode } from "./host.js";

/**
 * An object, or undefined if it does not exist.
 * @param {Ref & ReadOptions} query
 * @returns {KubeObject | undefined}
 */
export const get = (query) => decode(ask(() => reads.get(encode(query))));

/**
 * One page of objects, ordered by namespace and name.
 * @param {ListQuery} query
 * @returns {Page}
 */
export const listPage = (query) => decode(ask(() => reads.list(encode(query))));

/**
 * The objects of every page, holding one page at a time.
 * @param {ListQuery} query
 * @returns {Generator<KubeObject>}
 */
export function* list(query) {
  let token = query.continue;
  do {
    const page = listPage({ ...query, continue: token });
    yield* page.items;
    token = page.continue;
  } while (token);
}

/**
 * The kinds that the cluster serves and the plugin may read.
 * @returns {ServedKind[]}
 */
export const kinds = () => decode(ask(() => reads.kinds()));

/**
 * Whether the grants and the host's own protections permit a verb.
 * @param {Access} access
 */
export const allowed = (access) => ask(() => reads.allowed(encode(access)));
