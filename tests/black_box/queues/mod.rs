mod dead_letters;
mod groups;
mod long_polls;
mod management;
mod messages;
mod model;
