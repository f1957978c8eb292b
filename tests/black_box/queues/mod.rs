mod dead_letters;
mod groups;
mod large_records;
mod long_polls;
mod management;
mod messages;
mod model;
mod runs;
