mod corpus;
mod properties;
mod tables;
