! unit_copy SOURCE TARGET, for a file of 63-character lines.
program unit_copy
  implicit none
  character(len=4096) :: source, target
  character(len=63) :: line
  integer :: status

  call get_command_argument(1, source)
  call get_command_argument(2, target)
  open(10, file=source, status='old', action='read')
  open(11, file=target, status='replace')
  do
    read(10, '(a)', iostat=status) line
    if (is_iostat_end(status)) exit
    if (status /= 0) error stop 'read failed'
    write(11, '(a)') line
  end do
  close(10)
  close(11)
end program
