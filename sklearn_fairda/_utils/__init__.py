"""What every part needs: parameters, memory, devices, routing and warnings."""
