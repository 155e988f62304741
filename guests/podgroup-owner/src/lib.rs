//! Gives pods a Volcano PodGroup that lives only as long as they run.
