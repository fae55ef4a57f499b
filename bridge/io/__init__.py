"""Problems from other libraries."""
