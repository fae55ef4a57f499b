"""Problems whose state is hidden."""
