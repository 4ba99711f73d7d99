"""What any command or long call needs: whole files, and a progress bar."""
